import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestServer } from '../../support/server.ts';
import { disk, eventsOf, hardware, installed, inventory, phaseOf, setStatus, statusOf } from './support.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

const verb = (name: string, action: string, body: object = {}) =>
  server.api('POST', `/hardware/${name}/${action}`, body);
const hello = (name: string) => server.api('POST', '/workflows', { spec: { template: 'hello', hardware: name } });
const discovered = { standing: 'discovered' };

test('accept says what it will erase, and does nothing until that is confirmed', async () => {
  await server.apply([hardware('ask')]);
  await setStatus(server, 'ask', { inventory: inventory({ disks: [disk('/dev/sda', 'S1')] }) });
  const asked = await server.cli(['hardware', 'accept', 'ask']);
  expect(asked).toMatchObject({ code: 1, stderr: expect.stringContaining('will erase all disks of ask (1.0 GiB S1)') });
  expect(await phaseOf(server, 'ask')).toBe('registered');

  expect((await server.cli(['hardware', 'accept', 'ask', '--yes'])).code).toBe(0);
  const { phase, wipe } = await statusOf(server, 'ask');
  expect(phase).toBe('wiping');
  expect((await hello('ask')).body.message).toBe('ask is being wiped');
  expect((await verb('ask', 'reject')).status).toBe(409);
  for (const again of ['accept', 'wipe', 'release'])
    expect((await verb('ask', again, { confirm: true })).body.status.wipe.id).toBe(wipe.id);
});

test('a workflow takes an available machine, and only a release gives it back', async () => {
  await server.apply([hardware('spare')]);
  expect((await verb('spare', 'accept', { wipe: false })).body.status.phase).toBe('available');
  const { body: workflow } = await hello('spare');
  expect((await verb('spare', 'release', { confirm: true })).body.message).toContain('unfinished workflow');
  await server.ok('POST', `/workflows/${workflow.metadata.name}/cancel`);
  expect(await phaseOf(server, 'spare')).toBe('in-use');
  expect((await server.api('DELETE', '/hardware/spare')).body.message).toContain('spare is in-use');
  expect((await verb('spare', 'release', { confirm: true })).body.status.phase).toBe('wiping');
  expect((await eventsOf(server, 'spare')).slice(0, 4)).toEqual(['created', 'accepted', 'taken', 'released']);
});

test('a discovered or rejected machine takes no workflow and no wipe', async () => {
  await server.apply([hardware('stray', {}, {}, discovered)]);
  for (const phase of ['discovered', 'rejected']) {
    expect((await hello('stray')).body.message).toBe(`stray is ${phase}`);
    for (const action of ['wipe', 'release', 'retire'])
      expect((await verb('stray', action, { confirm: true })).body.message).toBe(`stray is ${phase}`);
    await verb('stray', 'reject');
  }
  expect((await verb('stray', 'register', { name: 'ours' })).body.metadata.name).toBe('ours');
  expect((await hello('ours')).status).toBe(201);
});

test('adopted machines are protected; a selector skips them, and naming one refuses the whole request', async () => {
  await server.apply(['old-1', 'old-2', 'old-3'].map((name) => hardware(name, {}, { room: 'old' })));
  await server.cli(['hardware', 'adopt', 'old-1', 'old-2']);
  expect((await server.ok('GET', '/hardware/old-1')).spec.protected).toBe(true);
  const named = await server.api('POST', '/hardware/retire', { hardware: ['old-3', 'old-2'], confirm: true });
  expect(named.body.message).toBe('old-2 is protected');
  expect(await phaseOf(server, 'old-3')).toBe('registered');

  const selected = await server.cli(['hardware', 'wipe', '-l', 'room=old', '--yes']);
  expect(selected).toMatchObject({ code: 0, stdout: 'old-3: to be wiped (full erase)\n' });
  expect(selected.stderr).toContain('skipped: old-1 is protected');
  const { items } = await server.ok('GET', '/hardware?phase=in-use&selector=room=old');
  expect(items).toHaveLength(2);
});

test('an adopted machine that has lost its protection still takes no work without a confirmation', async () => {
  await server.apply([hardware('veteran')]);
  for (const action of ['adopt', 'unprotect']) await verb('veteran', action);
  const refusal = { code: 'confirmation_required', message: expect.stringContaining('that it was adopted with') };
  expect((await hello('veteran')).body).toMatchObject(refusal);

  const spec = { template: 'hello', hardware: ['veteran'], reinstall: true };
  const [{ state, workflow }] = (await server.ok('POST', '/rollouts', { metadata: { name: 'over' }, spec })).status
    .targets;
  expect(state).toBe('running');
  await server.ok('POST', `/workflows/${workflow}/cancel`);
  expect((await server.api('POST', `/workflows/${workflow}/retry`)).body).toMatchObject(refusal);
});

test('accept gives many machines names, addresses and system disks by pattern, or none of them', async () => {
  const names = ['new-a', 'new-b'];
  await server.apply(names.map((name) => hardware(name, {}, { room: 'new' }, discovered)));
  for (const name of names) {
    const disks = [disk('/dev/sda', `${name}-big`, 2 ** 40), disk('/dev/sdb', `${name}-small`)];
    await setStatus(server, name, { inventory: inventory({ disks }) });
  }
  const refused = async (options: object) =>
    (await server.api('POST', '/hardware/accept', { hardware: names, wipe: false, ...options })).body.problems[0]
      .message;
  expect(await refused({ name: 'same' })).toBe('new-b cannot have same, because new-a has it');
  expect(await refused({ name: 'n-{serial}' })).toBe('new-a has reported no serial');
  expect(await refused({ address: '192.0.2.254/24' })).toContain('run out');
  expect(await refused({ disk: { model: 'test' } })).toBe('2 disks of new-a fit as its system disk');

  const flags = ['--name', 'r1-{09}', '--address', '192.0.2.11/24', '--disk', 'smallest', '--no-wipe'];
  expect((await server.cli(['hardware', 'accept', '-l', 'room=new', ...flags])).code).toBe(0);
  expect(await server.ok('GET', '/hardware/192.0.2.12')).toMatchObject({
    metadata: { name: 'r1-10' },
    spec: { disks: [{ serial: 'new-b-small' }] },
    status: { phase: 'available' },
  });
});

test('labels change by verb, and a cordon survives an apply that leaves it out', async () => {
  const record = hardware('tagged', {}, { a: '1', b: '2' });
  await server.apply([record]);
  await server.cli(['hardware', 'label', 'tagged', 'c=x=y', 'a-']);
  expect((await verb('tagged', 'cordon')).body.metadata).toMatchObject({ labels: { b: '2', c: 'x=y' }, revision: 3 });
  await server.apply([record]);
  expect((await server.ok('GET', '/hardware/tagged')).spec.cordoned).toBe(true);
});

test('an exported status keeps a machine safe, and puts none in the pool', async () => {
  const wipe = { id: '1', reason: 'release', state: 'due', requestedAt: installed.at };
  const exported = {
    available: {},
    installed: { installed },
    claimed: { claim: { id: '1', name: 'c' } },
    wiping: { wipe },
  };
  await server.apply(
    Object.entries(exported).map(([name, status]) => hardware(name, {}, {}, { standing: 'accepted', ...status })),
  );
  expect(await Promise.all(Object.keys(exported).map((name) => phaseOf(server, name)))).toEqual([
    'registered',
    'in-use',
    'in-use',
    'quarantined',
  ]);
});

test('a wipe that waited for its BMC when it was exported is not taken up again', async () => {
  const wipe = { id: '1', reason: 'release', state: 'failed', result: 'full', requestedAt: installed.at };
  await server.apply([hardware('waited', {}, {}, { wipe, ownerChanges: { bmcPassword: true } })]);
  expect((await verb('waited', 'trust-bmc')).body.status).toMatchObject({
    phase: 'quarantined',
    wipe: { state: 'failed' },
  });
});

test("trusting a BMC keeps the record of the owner's other changes, which a release undoes", async () => {
  const changes = { labels: [{ key: 'team' }], fields: [{ field: 'netboot.script' }] };
  await server.apply([hardware('trusted', {}, {}, { installed, ownerChanges: { ...changes, bmcPassword: true } })]);
  expect((await verb('trusted', 'trust-bmc')).body.status.ownerChanges).toEqual(changes);
});
