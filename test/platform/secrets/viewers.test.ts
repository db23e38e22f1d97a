import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { diskFile } from '../../features/lifecycle/teams.ts';
import { hardware, macFor, script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

// No name here says "password" or "token", so nothing can be found by guessing.
const ENCRYPTED = [
  'theirs',
  'vendor',
  'annotation',
  'chpasswd',
  'source',
  'fallback',
  'given',
  'site',
  'claimed',
  'rolled',
];
const HIDDEN = ['text', 'output', 'query', 'path', 'signature', 'ipxe', 'argument', 'download'];
const marker = (name: string) => `mark-${name}-9f3`;
const markersIn = (text: string) => [...new Set(text.match(/(?<=mark-)\w+(?=-9f3)/g))].sort();

let server: TestServer;
let viewer: string;
const asViewer = (method: string, path: string, body?: unknown) =>
  server.api(method, path, body, { authorization: `Bearer ${viewer}` });
const record = (kind: string, name: string, spec: object) => ({ kind, metadata: { name }, spec });
const theirs = (kind: string, name: string, spec: object, metadata = {}) => ({
  apiVersion: 'tinkerbell.org/v1alpha1',
  kind,
  metadata: { name, ...metadata },
  spec,
});

beforeAll(async () => {
  server = await TestServer.start();
  viewer = (await server.ok('POST', '/tokens', { name: 'reader', role: 'viewer' })).token;
  await server.ok('PATCH', '/defaults', { site: marker('site') });
  const task = {
    name: 't',
    worker: '{{.device_1}}',
    actions: [{ name: 'a', image: 'registry.example/a', timeout: 60, environment: { A: marker('source') } }],
  };
  await server.apply([
    ...['n1', 'n2', 'n3', 'n6'].map((name) => hardware(name, {}, { role: name })),
    hardware('n4', {
      bmc: { address: `webhook+http://127.0.0.1:9/${marker('path')}?t=${marker('query')}` },
      netboot: { script: `#!ipxe\nchain ${marker('ipxe')}`, kernelArgs: [`a=${marker('argument')}`] },
    }),
    theirs(
      'Hardware',
      'n5',
      {
        interfaces: [{ dhcp: { mac: macFor(0xff01) } }],
        userData: `#cloud-config\nruncmd: [${marker('theirs')}]\n`,
        vendorData: marker('vendor'),
      },
      { annotations: { copy: marker('annotation') } },
    ),
    theirs('Template', 'theirs', {
      data: JSON.stringify({ version: '0.1', name: 'theirs', global_timeout: 60, tasks: [task] }),
    }),
    record('Network', 'private-lan', {
      cidr: '192.0.2.0/24',
      interface: 'absent0',
      dhcp: { mode: 'managed' },
    }),
    record('Image', 'signed', { url: `http://127.0.0.1:9/os.raw?s=${marker('signature')}` }),
    template('ours', [script('a', `echo ${marker('text')}; echo "k=mark-out""put-9f3" >> $INGOT_OUTPUT`)], {
      parameters: { site: {}, word: { default: marker('fallback') } },
      cloudInit: { userData: { chpasswd: { list: `root:${marker('chpasswd')}` } } },
    }),
    workflow('ran', { template: 'ours', hardware: 'n1' }),
    workflow('seeded', {
      template: 'linux-user-data',
      hardware: 'n2',
      params: { image: 'https://images.example/os.raw', userData: `#cloud-config\nruncmd: [${marker('given')}]\n` },
    }),
    // Its failure quotes the parameter.
    workflow('failed', {
      template: 'linux-user-data',
      hardware: 'n6',
      params: { image: `${server.bootUrl}/${marker('download')}/os.raw`, userData: '#cloud-config' },
    }),
    workflow('converted', { template: 'theirs', hardware: 'n5' }),
    record('Claim', 'claim', { count: 1, template: 'ours', params: { word: marker('claimed') } }),
    record('Rollout', 'rollout', { selector: { role: 'n3' }, template: 'ours', params: { word: marker('rolled') } }),
  ]);
  await server.ok('POST', '/hardware/n4/set-bmc', { username: 'other' });
  await server.startAgent('n1');
  await server.startAgent('n6', [diskFile(server, 'n6').flag]);
  for (const name of ['ran', 'failed']) await server.cli(['workflow', 'wait', name]);
});
afterAll(() => server.stop());

/** The answers to every GET of the API's description, for every record. A stream is read until it has caught up. */
async function readEverything(token: string) {
  const { paths } = await (await fetch(`${server.url}/api/v1/openapi.json`)).json();
  const headers = { authorization: `Bearer ${token}` };
  const urls: string[] = [];
  for (const [path, { get }] of Object.entries(paths)) {
    if (!get || path.endsWith('/iso')) continue;
    const [collection, below] = path.split('/{name}');
    const items = below === undefined ? [] : (await server.ok('GET', collection.replace('/api/v1', ''))).items;
    const own = below === undefined ? [path] : items.map(({ metadata }) => `${collection}/${metadata.name}${below}`);
    const canWatch = get.parameters?.some(({ name }) => name === 'watch');
    urls.push(...own, ...(canWatch ? own.map((url) => `${url}?watch=true`) : []));
  }
  expect(urls.length).toBeGreaterThan(80);
  const read = async (url: string) => {
    let text = '';
    for await (const chunk of (await fetch(server.url + url, { headers })).body.pipeThrough(new TextDecoderStream())) {
      text += chunk;
      if (/"type":"synced"|"synced":true/.test(text)) break;
    }
    return text;
  };
  return (await Promise.all(urls.map(read))).join('\n');
}

it('shows an operator all that was stored, and a viewer none of it, on any route', async () => {
  expect(markersIn(await readEverything(server.token))).toEqual([...ENCRYPTED, ...HIDDEN].sort());
  expect((await server.ok('GET', '/workflows/failed')).status.message).toContain(marker('download'));
  expect(markersIn(await readEverything(viewer))).toEqual([]);
  expect((await asViewer('POST', '/templates/ours/render', { hardware: 'n1' })).status).toBe(403);
});

it("leaves a viewer's commands working", async () => {
  for (const command of [
    'hardware get n4',
    'hardware get n5',
    'template list',
    'template get theirs',
    'workflow get seeded',
    'claim get claim',
    'rollout get rollout',
    'workflow wait ran',
    'export',
  ]) {
    const { code, stdout, stderr } = await server.cli(command.split(' '), { env: { INGOT_TOKEN: viewer } });
    expect({ code, markers: markersIn(stdout + stderr) }, `${command}: ${stderr}`).toEqual({ code: 0, markers: [] });
  }
});

it('stores user-data and parameters encrypted', () => {
  const dump = execFileSync(join(findPostgres(), 'pg_dump'), [server.databaseUrl], { encoding: 'utf8' });
  expect(dump).toContain('sealed:');
  expect(markersIn(dump).filter((name) => ENCRYPTED.includes(name))).toEqual([]);
});

it('keeps the stored values when what a viewer saw is applied, and takes no mask for a value', async () => {
  const paths = ['hardware/n4', 'hardware/n5', 'images/signed', 'workflows/seeded', 'claims/claim', 'rollouts/rollout'];
  const seen = await Promise.all(paths.map(async (path) => (await asViewer('GET', `/${path}`)).body));
  expect((await server.apply(seen)).items.map(({ result }) => result)).toEqual(paths.map(() => 'unchanged'));

  const exported = await server.cli(['export'], { env: { INGOT_TOKEN: viewer } });
  expect(exported.stderr).toContain('has no templates');
  expect(await server.cli(['diff', '-f', '-'], { input: exported.stdout })).toMatchObject({ code: 0 });

  const copy = hardware('copy', { tinkerbell: seen[1].spec.tinkerbell });
  await expect(server.apply([copy])).rejects.toThrow(/spec\.tinkerbell\.spec.*is masked/);
  const again = workflow('again', { ...seen[3].spec, hardware: 'n4' });
  await expect(server.apply([again])).rejects.toThrow(/spec\.params\.userData.*is masked/);
});

it('names no Network in the metrics without a token', async () => {
  const scrape = (headers = {}) => fetch(`${server.url}/metrics`, { headers });
  const named = async () => (await scrape({ authorization: `Bearer ${viewer}` })).text();
  await expect.poll(named).toContain('ingot_dhcp_pool_used_ratio{network="private-lan"} 0');
  const open = await (await scrape()).text();
  expect(open).not.toContain('private-lan');
  expect(open).toMatch(/^ingot_dhcp_pool_used_ratio 0$/m);
  expect((await scrape({ authorization: 'Bearer wrong' })).status).toBe(401);
});
