import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { Chassis } from '../../src/apps/lab/bmc/chassis.ts';
import { RedfishSimulator } from '../../src/apps/lab/bmc/redfish.ts';
import type { IngotRecord } from '../../src/contract/schema/record.ts';
import { findPostgres } from '../../src/platform/db/postgres-programs.ts';
import { packagePath } from '../../src/platform/system/package.ts';
import { createDatabase } from '../support/database.ts';
import { dirtyDisk, MiB } from '../support/image-files.ts';
import { INGOT, launch } from '../support/processes.ts';
import { hardware, macFor, script, template, workflow } from '../support/records.ts';
import { TestServer } from '../support/server.ts';
import { GATE, scenario } from '../support/workflows.ts';
import { useRelease } from './release.ts';

const release = useRelease();
const record = (kind: string, name: string, spec: object) => ({ kind, metadata: { name }, spec });
const until = (holds: () => unknown) => vi.waitUntil(holds, { timeout: 60_000, interval: 200 });
const keyOf = ({ kind, metadata }) => `${kind} ${metadata.name}`;

async function exported(server: TestServer) {
  const records = new Map();
  for await (const each of server.client.lines('/export')) records.set(keyOf(each), each);
  return records;
}

async function cli(server: TestServer, ...args: string[]) {
  const { code, stdout, stderr } = await server.cli(args);
  expect(code, stderr).toBe(0);
  return stdout;
}

describe("the release's data directory", () => {
  let server: TestServer;
  let bmc: RedfishSimulator;
  let before: {
    records: Map<string, IngotRecord>;
    events: object[];
    audit: object[];
    defaults: object;
    viewer: string;
  };
  const image = randomBytes(MiB)
    .fill(0, 0, 512)
    .fill(Buffer.from([0x55, 0xaa]), 510, 512);
  const scratch = (name: string) => join(server.directory, name);
  const stock = (name: string) => load(readFileSync(packagePath('templates', `${name}.yaml`), 'utf8')).spec;
  const FOLLOWING = ['linux', 'linux-user-data', 'retire', 'wipe'];

  beforeAll(async () => {
    const off = { isOn: false, start() {}, powerOff() {}, shutDown: () => undefined };
    bmc = await new RedfishSimulator(new Chassis(off), { username: 'admin', password: 'clear-bmc' }).listen();
    server = await TestServer.start({ databaseUrl: null, program: release.program });
    writeFileSync(scratch('os.raw'), image);
    await cli(server, 'image', 'add', 'os', 'os.raw');
    await server.ok('PATCH', '/defaults', { site: 'clear-default' });
    const note = `echo {{params.site}} {{params.word}} {{params.key}} {{secrets.vault.word}} > ${server.directory}/{{hardware.name}}`;
    const params = { word: 'clear-param', key: 'clear-key' };
    const rescue = await server.ok('GET', '/templates/rescue');
    await server.apply([
      { ...rescue, spec: { ...rescue.spec, description: 'Ours.' } },
      record('Secret', 'vault', { data: { word: 'clear-secret' } }),
      record('Network', 'lan', { cidr: '192.0.2.0/24', interface: 'absent0', dhcp: { mode: 'external' } }),
      record('PlacementGroup', 'spread', { policy: 'anti-affinity', topologyKey: 'rack' }),
      ...['done', 'waiting', 'pooled', 'rolled', 'imaged'].map((name) => hardware(name, {}, { rack: name })),
      hardware('managed', { bmc: { address: bmc.address, ...bmc.login } }),
      {
        apiVersion: 'tinkerbell.org/v1alpha1',
        ...record('Hardware', 'theirs', {
          interfaces: [{ dhcp: { mac: macFor(0xff00), ip: { address: '192.0.2.9', netmask: '255.255.255.0' } } }],
          userData: '#cloud-config\npassword: clear-user-data\n',
        }),
      },
      template('note', [script('note', `${note}; echo noted`)], {
        parameters: { site: {}, word: {}, key: { secret: true } },
        cloudInit: { userData: { chpasswd: { list: 'root:clear-template' } } },
      }),
      template('image', [{ name: 'write', uses: 'write-image', with: { image: 'os' } }]),
      ...['done', 'waiting'].map((name) => workflow(name, { template: 'note', hardware: name, params })),
      workflow('imaged', { template: 'image', hardware: 'imaged' }),
    ]);
    await server.ok('DELETE', '/templates/hello');
    await server.ok('POST', '/hardware/pooled/accept', { wipe: false });
    await server.apply([
      record('Claim', 'one', {
        count: 1,
        selector: { rack: 'pooled' },
        placementGroup: 'spread',
        template: 'note',
        params,
      }),
      record('Rollout', 'rack', { selector: { rack: 'rolled' }, template: 'note', params, paused: true }),
    ]);
    const agent = launch(release.agent, [], { env: await server.agentEnv('done') });
    await cli(server, 'workflow', 'wait', 'done');
    await agent.kill();
    await until(async () => !(await server.ok('GET', '/hardware/done')).status.agent.connected);
    const { token } = await server.ok('POST', '/tokens', { name: 'reader', role: 'viewer' });
    writeFileSync(scratch('export.yaml'), await cli(server, 'export'));
    await cli(server, 'backup', 'backup.tar', '--data-dir', server.dataDir);
    before = {
      records: await exported(server),
      events: (await server.ok('GET', '/events?limit=1000')).items,
      audit: (await server.ok('GET', '/audit?limit=1000')).items,
      defaults: await server.ok('GET', '/defaults'),
      viewer: token,
    };
    await server.process.kill();
    server.program = INGOT;
    await server.restart();
    await until(() => dump().includes('private-fields-encrypted'));
  });
  afterAll(async () => {
    await server?.stop();
    bmc?.server.close();
  });

  const dump = () =>
    execFileSync(join(findPostgres(), 'pg_dump'), ['-h', join(server.dataDir, 'postgres'), '-U', 'ingot', 'postgres'], {
      encoding: 'utf8',
      maxBuffer: 64 * MiB,
    });
  const sitesOwn = () => [...before.records].filter(([key]) => !FOLLOWING.some((name) => key === `Template ${name}`));

  it('opens with every record, event, audit entry, default, token and log', async () => {
    const after = await exported(server);
    expect(new Set([...before.records.values()].map(({ kind }) => kind)).size).toBe(9);
    for (const [key, { metadata, spec, status }] of sitesOwn()) {
      const { updatedAt, ...fixed } = metadata;
      expect(after.get(key), key).toMatchObject({ metadata: fixed });
      expect(after.get(key).spec, key).toEqual(spec);
      if (!key.startsWith('Network')) expect(after.get(key).status, key).toMatchObject(status);
    }
    expect((await server.ok('GET', '/events?limit=1000')).items).toEqual(expect.arrayContaining(before.events));
    expect((await server.ok('GET', '/audit?limit=1000')).items).toMatchObject(before.audit);
    expect(await server.ok('GET', '/defaults')).toEqual(before.defaults);
    expect((await server.api('GET', '/hardware', undefined, { authorization: `Bearer ${before.viewer}` })).status).toBe(
      200,
    );
    expect(await cli(server, 'workflow', 'logs', 'done')).toContain('noted');
  });

  it('no longer holds user-data or parameters in clear', () => {
    expect(JSON.stringify([...before.records.values()]).match(/clear-[\w-]+/g)).toEqual(
      expect.arrayContaining(['clear-param', 'clear-user-data', 'clear-template']),
    );
    expect(dump().match(/clear-(default|param|key|secret|bmc|user-data|template)/g)).toBeNull();
  });

  it('brings the stock templates up to date, except those that the site edited or deleted', async () => {
    for (const name of FOLLOWING)
      expect((await server.ok('GET', `/templates/${name}`)).spec).toMatchObject(stock(name));
    expect((await server.ok('GET', '/templates/wipe')).metadata.revision).toBe(2);
    expect((await server.ok('GET', '/templates/rescue')).spec.description).toBe('Ours.');
    expect((await server.api('GET', '/templates/hello')).status).toBe(404);
  });

  it('finishes the workflow, the claim and the rollout that were waiting, with their values', async () => {
    await cli(server, 'rollout', 'resume', 'rack');
    for (const name of ['waiting', 'pooled', 'rolled']) await server.startAgent(name);
    await cli(server, 'workflow', 'wait', 'waiting');
    await expect.poll(async () => (await server.ok('GET', '/claims/one')).status.state).toBe('ready');
    await expect.poll(async () => (await server.ok('GET', '/rollouts/rack')).status.counts.success).toBe(1);
    for (const name of ['waiting', 'pooled', 'rolled'])
      expect(readFileSync(scratch(name), 'utf8')).toBe('clear-default clear-param clear-key clear-secret\n');
  });

  it("writes the library's image, and logs in to the BMC", async () => {
    const disk = dirtyDisk(image.length);
    await server.startAgent('imaged', [`/dev/sda=${disk}`]);
    await cli(server, 'workflow', 'wait', 'imaged');
    expect(readFileSync(disk).equals(image)).toBe(true);
    expect(await server.ok('POST', '/hardware/managed/check-bmc')).toMatchObject({ result: 'ok', power: 'off' });
  });

  it("erases in full with the release's agent", async () => {
    const disk = dirtyDisk(16 * MiB);
    await server.apply([hardware('dirty')]);
    const agent = launch(release.agent, ['--disk', `/dev/sda=${disk}`], { env: await server.agentEnv('dirty') });
    onTestFinished(() => agent.kill());
    await server.ok('POST', '/hardware/dirty/accept', { confirm: true });
    const status = async () => (await server.ok('GET', '/hardware/dirty')).status;
    await expect.poll(status).toMatchObject({ phase: 'available', wipe: { result: 'full' } });
    expect(readFileSync(disk).equals(Buffer.alloc(16 * MiB))).toBe(true);
  });

  it('removes nothing at the first apply of a file that names less', async () => {
    const { spec } = before.records.get('Hardware managed');
    const { items } = await server.apply([record('Hardware', 'managed', { interfaces: spec.interfaces })]);
    expect(items).toMatchObject([{ result: 'unchanged' }]);
  });

  it("restores the release's backup", async () => {
    const dataDir = scratch('restored');
    await cli(server, 'restore', 'backup.tar', '--data-dir', dataDir);
    const restored = await TestServer.start({ databaseUrl: null, dataDir });
    onTestFinished(() => restored.stop());
    const after = await exported(restored);
    // A restore pauses claims.
    for (const [key, { spec }] of sitesOwn()) expect(after.get(key).spec, key).toMatchObject(spec);
  });

  it("applies the release's export to an empty site", async () => {
    const empty = await TestServer.start();
    onTestFinished(() => empty.stop());
    await cli(empty, 'apply', '-f', scratch('export.yaml'));
    const after = await exported(empty);
    expect(after.get('Template wipe').spec).toMatchObject(stock('wipe'));
    for (const [key, { metadata, spec }] of sitesOwn()) {
      const { password, ...bmc } = spec.bmc ?? {};
      expect(after.get(key), key).toMatchObject({
        metadata: { labels: metadata.labels },
        spec: { ...spec, ...(spec.bmc && { bmc }) },
      });
    }
  });
});

it('stops a replica of the release from taking work, and goes on with its workflow', async () => {
  const old = await TestServer.start({
    program: release.program,
    databaseUrl: await createDatabase({ migrated: false }),
  });
  onTestFinished(() => old.stop());
  const steps = [script('first', GATE), script('second', 'echo {{params.word}} > $SCRATCH.got')];
  const run = await scenario(old, steps, {
    template: { parameters: { word: {} } },
    workflow: { params: { word: 'sesame' } },
  });
  const env = await old.agentEnv(run.name);
  const agent = launch(release.agent, [], { env });
  onTestFinished(() => agent.kill());
  await expect.poll(async () => (await run.status()).state).toBe('running');

  const upgraded = await TestServer.start({ databaseUrl: old.databaseUrl });
  onTestFinished(() => upgraded.stop());
  expect(await old.api('POST', '/apply', [hardware('late')])).toMatchObject({
    status: 503,
    text: expect.stringContaining('Upgrade this replica too'),
  });
  run.open();
  await old.process.kill();
  old.program = INGOT;
  await old.restart();
  expect((await run.ended()).state).toBe('success');
  expect(run.read('got')).toBe('sesame\n');
});
