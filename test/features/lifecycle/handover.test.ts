import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { libraryStatus } from '../../support/boot-port.ts';
import { script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { hardware, installed, newMac, statusOf } from './support.ts';
import { diskFile, ends, eventText, reaches, team, until } from './teams.ts';

let server: TestServer;
let [red, blue]: Awaited<ReturnType<typeof team>>[] = [];
beforeAll(async () => {
  server = await TestServer.start({ host: '127.0.0.1' });
  [red, blue] = [await team(server, 'red'), await team(server, 'blue')];
  const parameters = { key: { required: true }, token: { secret: true, required: true }, status: { default: '0' } };
  const env = { KEY: '{{params.key}}', TOKEN: '{{params.token}}', STATUS: '{{params.status}}' };
  const text = `echo "$KEY $TOKEN" >> ${server.directory}/received; echo "key=$KEY" >> $INGOT_OUTPUT; echo "$KEY" >&2; exit $STATUS`;
  // Its error quotes the parameter.
  const onFailure = [{ name: 'tidy', uses: 'wipe', with: { disk: { serial: '{{params.key}}' } } }];
  const cloudInit = { userData: { ssh_authorized_keys: ['{{params.key}}'] } };
  await server.apply([
    template('os', [script('use', '', { with: { script: text, env }, onFailure })], { parameters, cloudInit }),
  ]);
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const received = () => readFileSync(join(server.directory, 'received'), 'utf8');
const paramsOf = (marker: string) => ({ key: `${marker}-key`, token: `${marker}-token` });

async function pooled(name: string, labels: object = {}, spec: object = {}) {
  await server.apply([hardware(name, spec, { name, ...labels })]);
  await server.ok('POST', `/hardware/${name}/accept`, { wipe: false });
  return diskFile(server, name);
}

async function run(by: typeof red, name: string, machine: string, params: object) {
  await by.ok('POST', '/workflows', workflow(name, { template: 'os', hardware: machine, params }));
  return ends(server, name);
}

test('markers on the disks, in the seed and in the API are gone for the next owner', async () => {
  const system = await pooled('n1', { rack: 'r1' }, { interfaces: [{ mac: newMac(), address: '127.0.0.1/8' }] });
  const data = diskFile(server, 'n1-data', '/dev/sdb');
  const reds = await red.ok('POST', '/hardware/n1/agent-env');
  await server.startAgent('n1', [system.flag, data.flag], reds);
  await red.ok('POST', '/claims', { metadata: { name: 'reds' }, spec: { selector: { name: 'n1' } } });
  expect(await run(red, 'broken', 'n1', { ...paramsOf('crimson'), status: '3' })).toBe('failed');
  expect(await run(red, 'working', 'n1', paramsOf('crimson'))).toBe('success');
  await red.cli('hardware', 'label', 'n1', 'team=crimson');
  const { metadata, spec } = await red.ok('GET', '/hardware/n1');
  const tinkerbell = { spec: { userData: '#cloud-config\n# crimson-data', vendorData: 'crimson-vendor' } };
  await red.ok('PUT', '/hardware/n1', { metadata, spec: { ...spec, tinkerbell } });
  for (const disk of [system, data]) disk.mark('crimson');

  const paths = ['/hardware/n1', '/workflows/broken', '/workflows/working', '/events?kind=Workflow&limit=1000'];
  const places = async () => {
    const seen: Record<string, string> = {};
    for (const path of paths) seen[path] = (await blue.api('GET', path)).text;
    for (const name of ['broken', 'working'])
      seen[`logs of ${name}`] = (await blue.cli('workflow', 'logs', name)).stdout;
    for (const file of ['user-data', 'vendor-data'])
      seen[file] = await (await fetch(`${server.bootUrl}/nocloud/${file}`)).text();
    for (const { path } of [system, data]) seen[path] = readFileSync(path, 'latin1');
    return Object.keys(seen).filter((place) => seen[place].includes('crimson'));
  };
  expect(await places()).toEqual([
    ...paths,
    'logs of broken',
    'logs of working',
    'user-data',
    'vendor-data',
    system.path,
    data.path,
  ]);

  await red.ok('DELETE', '/claims/reds?confirm=true');
  await reaches(server, 'n1', 'available');
  await blue.ok('POST', '/claims', { metadata: { name: 'blues' }, spec: { selector: { name: 'n1' } } });
  expect(await places()).toEqual([]);
  const stored = await server.sql("select plan, secrets from workflows where name in ('broken', 'working')");
  expect(stored).toEqual(Array(2).fill({ plan: null, secrets: {} }));
  expect((await blue.ok('GET', '/workflows/broken')).status).toMatchObject({
    ...{ state: 'failed', message: '"use" failed', startedBy: 'red', template: { name: 'os', revision: 1 } },
    actions: [{ attempts: [{ exitCode: 3, startedAt: expect.any(String) }] }, { name: 'tidy', state: 'failed' }],
  });

  // The file that made a workflow still applies as it did.
  const again = await red.ok('POST', '/apply', [
    workflow('working', { template: 'os', hardware: 'n1', params: paramsOf('crimson') }),
  ]);
  expect(again.items[0].result).toBe('unchanged');
});

test('reinstall and retry repeat nothing from before a wipe', async () => {
  const disk = await pooled('n2');
  const agent = await server.startAgent('n2', [disk.flag]);
  await run(red, 'n2-broken', 'n2', { ...paramsOf('scarlet'), status: '1' });
  await run(red, 'n2-red', 'n2', paramsOf('scarlet'));
  await red.cli('hardware', 'release', 'n2', '--yes');
  await reaches(server, 'n2', 'available');
  await blue.ok('POST', '/claims', { metadata: { name: 'n2' }, spec: { selector: { name: 'n2' } } });
  expect((await blue.cli('hardware', 'reinstall', 'n2', '--yes')).stderr).toContain('nothing from before a wipe');
  expect((await blue.cli('workflow', 'retry', 'n2-broken', '--from-start', '--yes')).stderr).toContain(
    'has been wiped since',
  );

  await agent.exited;
  await server.startAgent('n2', [disk.flag]);
  await run(blue, 'n2-blue', 'n2', paramsOf('navy'));
  expect((await blue.cli('hardware', 'reinstall', 'n2', '--yes')).stdout).toContain('repeats n2-blue');
  await expect.poll(() => received().match(/navy-token/g)).toHaveLength(2);
});

test("an agent does its machine's wipe, and its credential never gets the next owner's work", async () => {
  const disk = await pooled('n3');
  const reds = await red.ok('POST', '/hardware/n3/agent-env');
  const agent = await server.startAgent('n3', [disk.flag], reds);
  await run(red, 'n3-red', 'n3', paramsOf('ruby'));
  await red.cli('hardware', 'release', 'n3', '--yes');
  // This claim takes the machine in the moment that it is free.
  const spec = { selector: { name: 'n3' }, template: 'os', params: paramsOf('azure') };
  await blue.ok('POST', '/claims', { metadata: { name: 'n3' }, spec });
  await expect.poll(() => /azure/.test(received()) || /turned this agent away/.test(agent.printed.stderr)).toBe(true);
  expect(received()).not.toContain('azure');
  const refused = await (await server.startAgent('n3', [disk.flag], reds)).exited;
  expect(refused.stderr).toContain('ended when its machine was released');
  expect(await libraryStatus(server, reds, `/images/blobs/sha256:${'0'.repeat(64)}`)).toBe(401);

  await server.startAgent('n3', [disk.flag], await blue.ok('POST', '/hardware/n3/agent-env'));
  await expect.poll(received).toContain('azure-token');
});

test("a new machine's first wipe ends nobody's use, so its agent and its user-data stay", async () => {
  await server.apply([hardware('new', { tinkerbell: { spec: { userData: 'from-the-site' } } })]);
  await server.startAgent('new', [diskFile(server, 'new').flag]);
  await server.ok('POST', '/hardware/new/accept', { confirm: true });
  await reaches(server, 'new', 'available');
  expect(await run(blue, 'first-use', 'new', paramsOf('teal'))).toBe('success');
  expect((await server.ok('GET', '/hardware/new')).spec.tinkerbell.spec.userData).toBe('from-the-site');
});

test.for(['wipe', 'retire', 'accept'])(
  '%s ends the use of a machine outside the pool that has had work',
  async (verb) => {
    const name = `outside-${verb}`;
    await server.apply([hardware(name)]);
    const agent = await server.startAgent(name, [diskFile(server, name).flag]);
    await run(red, name, name, paramsOf('rose'));
    await red.ok('POST', `/hardware/${name}/${verb}`, { confirm: true });
    await reaches(server, name, { wipe: 'registered', retire: 'retired', accept: 'available' }[verb]);
    expect((await blue.api('GET', `/workflows/${name}`)).text).not.toContain('rose');
    await agent.exited;
  },
);

test("a release undoes operators' labels, and keeps those of admins, sheets and the site's files", async () => {
  const disk = await pooled('n4', { rack: 'r1', role: 'spare', gpu: 'no' });
  await red.cli('hardware', 'label', 'n4', 'before=use');
  await red.ok('POST', '/claims', { metadata: { name: 'n4' }, spec: { selector: { name: 'n4' } } });
  await red.cli('hardware', 'label', 'n4', 'team=red', 'role=db', 'gpu-', 'row=guess');
  await red.cli('hardware', 'label', 'n4', 'role=web');
  await server.cli(['hardware', 'label', 'n4', 'row=a']);
  const edit = async (by: typeof red, labels: object) => {
    const { metadata, spec } = await by.ok('GET', '/hardware/n4');
    await by.ok('PUT', '/hardware/n4', { metadata: { ...metadata, labels: { ...metadata.labels, ...labels } }, spec });
    return spec;
  };
  await edit(red, { applied: 'by-owner' });
  const { interfaces } = await edit(blue, { warranty: '2030' });
  writeFileSync(join(server.directory, 'sheet.csv'), `name,mac,label.rack\nn4,${interfaces[0].mac},r2\n`);
  expect((await red.cli('apply', '-f', 'sheet.csv')).stdout).toContain('updated');

  await red.ok('DELETE', '/claims/n4?confirm=true');
  await server.startAgent('n4', [disk.flag]);
  await reaches(server, 'n4', 'available');
  expect((await server.ok('GET', '/hardware/n4')).metadata.labels).toEqual({
    ...{ name: 'n4', rack: 'r2', role: 'spare', gpu: 'no' },
    ...{ before: 'use', row: 'a', warranty: '2030' },
  });
  expect(await eventText(server, 'n4')).toMatch(/released by n4.*team=red goes/);
  expect(await statusOf(server, 'n4')).not.toHaveProperty('ownerChanges');
});

test('the question before a release names the labels that will go', async () => {
  await server.apply([hardware('n5', {}, { role: 'spare' }, { installed })]);
  await red.cli('hardware', 'label', 'n5', 'role=db');
  expect((await red.cli('hardware', 'release', 'n5')).stderr).toContain('role is spare again');
});

test.for(['revoked', 'expired'])(
  'a credential of agent-env ends, also on an open stream, when its token is %s',
  async (fate) => {
    const holder = await team(server, fate);
    await server.apply([hardware(fate)]);
    const theirs = await holder.ok('POST', `/hardware/${fate}/agent-env`);
    const agent = await server.startAgent(fate, [], theirs);
    await agent.said(/connected to/);
    if (fate === 'revoked') await server.cli(['token', 'revoke', fate, '--yes']);
    else await server.sql('update tokens set expires_at = now() where name = $1', [fate]);
    await expect.poll(() => agent.printed.stderr).toContain('ended with the token that asked for it');

    // A new token of that name does not bring it back, and the credentials of other tokens go on.
    await team(server, fate);
    expect((await (await server.startAgent(fate, [], theirs)).exited).stderr).toContain('ended with the token');
    await (await server.startAgent(fate)).said(/connected to/);
  },
);

test("a release undoes the owner's host name and iPXE script, and clears their finished rollout", async () => {
  const site = { kernelArgs: ['console=ttyS1'] };
  const disk = await pooled('n6', {}, { netboot: site });
  await server.startAgent('n6', [disk.flag]);
  const rollout = {
    apiVersion: 'ingot/v1',
    kind: 'Rollout',
    metadata: { name: 'reds' },
    spec: { selector: { name: 'n6' }, template: 'os', params: paramsOf('maroon') },
  };
  await red.ok('POST', '/apply', [rollout]);
  await until(async () => (await server.ok('GET', '/rollouts/reds')).status.state === 'success');
  const { metadata, spec } = await red.ok('GET', '/hardware/n6');
  const netboot = { script: '#!ipxe\nchain maroon', kernelArgs: ['token=maroon'] };
  await red.ok('PUT', '/hardware/n6', { metadata, spec: { ...spec, hostname: 'maroon', netboot } });
  expect((await blue.api('GET', '/rollouts/reds')).text).toContain('maroon');
  expect((await red.cli('hardware', 'release', 'n6')).stderr).toContain('spec.hostname, spec.netboot.script');

  await red.cli('hardware', 'release', 'n6', '--yes');
  await reaches(server, 'n6', 'available');
  expect((await blue.ok('GET', '/hardware/n6')).spec).toEqual(spec);
  expect((await blue.api('GET', '/rollouts/reds')).text).not.toContain('maroon');
  expect(await server.sql("select secrets from rollouts where name = 'reds'")).toEqual([{ secrets: {} }]);
  expect((await red.ok('POST', '/apply', [rollout])).items).toMatchObject([{ result: 'unchanged' }]);
});

test('a rollout is not retried on a machine that has been wiped since it failed', async () => {
  await server.apply([hardware('n7', {}, { name: 'n7' }), hardware('n7-other', {}, { name: 'n7' })]);
  await server.startAgent('n7', [diskFile(server, 'n7').flag]);
  const params = { ...paramsOf('cerise'), status: '1' };
  await red.ok('POST', '/rollouts', {
    metadata: { name: 'n7' },
    spec: { selector: { name: 'n7' }, template: 'os', params },
  });
  const first = async () => (await server.ok('GET', '/rollouts/n7')).status.targets[0];
  await until(async () => (await first()).state === 'failed');
  await server.ok('POST', '/hardware/n7/accept', { confirm: true });
  await reaches(server, 'n7', 'available');
  await red.ok('POST', '/rollouts/n7/retry');
  expect(await first()).toMatchObject({ state: 'skipped', message: 'wiped since the list was made' });
});

test("a wipe ends an operator's credential, though the machine was in nobody's use", async () => {
  const disk = await pooled('n8');
  const agent = await server.startAgent('n8', [disk.flag], await red.ok('POST', '/hardware/n8/agent-env'));
  await red.ok('POST', '/hardware/n8/wipe', { confirm: true });
  await reaches(server, 'n8', 'available');
  expect((await agent.exited).stderr).toContain("its machine's wipe");
});

test('a removable disk is erased if a workflow has used it, and is pointed out if it is left', async () => {
  const [system, used, stick] = [
    await pooled('n9'),
    ...['b', 'c'].map((x) => diskFile(server, `n9-${x}`, `/dev/sd${x}`)),
  ];
  await server.startAgent('n9', [system.flag, ...[used, stick].map(({ flag }) => `${flag},removable=true`)]);
  await server.apply([template('clear', [{ name: 'a', uses: 'wipe', with: { disk: '/dev/sdb' } }])]);
  await red.ok('POST', '/workflows', workflow('n9', { template: 'clear', hardware: 'n9' }));
  expect(await ends(server, 'n9')).toBe('success');
  for (const disk of [used, stick]) disk.mark('ochre');
  await red.cli('hardware', 'release', 'n9', '--yes');
  await reaches(server, 'n9', 'available');
  expect([used.holds('ochre'), stick.holds('ochre')]).toEqual([false, true]);
  expect((await red.cli('hardware', 'get', 'n9')).stdout).toContain('available (removable disk not erased)');
  for await (const { machines } of server.client.lines('/overview')) {
    expect(machines.find(({ name }) => name === 'n9').wipeCaveat).toBe('removable disk not erased');
    break;
  }
});

test('a disk no longer counts as erased once a workflow may have written to it', async () => {
  await server.apply([hardware('n10'), template('zero', [{ name: 'a', uses: 'wipe', with: { method: 'zero' } }])]);
  await server.startAgent('n10', [diskFile(server, 'n10').flag]);
  await red.ok('POST', '/workflows', workflow('n10', { template: 'zero', hardware: 'n10' }));
  await ends(server, 'n10');
  const listed = async () => (await red.cli('hardware', 'erasures', 'n10')).stdout;
  expect(await listed()).not.toContain('not-erased');
  await run(red, 'n10-again', 'n10', paramsOf('umber'));
  expect(await listed()).toContain('not-erased');
});
