import { randomBytes, randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { encrypt } from '../../../src/contract/protocol/actions/encrypt.ts';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { unpack } from '../../../src/contract/protocol/actions/unpack.ts';
import { spellRecoveryKey } from '../../../src/contract/protocol/encryption.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { INGOT } from '../../support/processes.ts';
import { hardware, template, workflow } from '../../support/records.ts';
import { launchWarm } from '../../support/runners.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { available, reaches, record, statusOf } from '../jobs/support.ts';
import { asToken, memberOf, newProject } from '../projects/support.ts';

let server: TestServer;

beforeAll(async () => {
  server = await TestServer.start();
  const actions = [
    { name: 'encrypt', uses: 'encrypt', with: { name: '{{params.volume}}', partition: 1 } },
    { name: 'fill', uses: 'noop' },
  ];
  await server.apply([template('encrypt', actions, { parameters: { volume: { default: 'root' } } })]);
});
afterAll(() => server.stop());

const spelt = (key: Buffer) => Buffer.from(spellRecoveryKey(key)).toString();
const read = (as: TestServer, name: string, body = {}) => as.api('POST', `/hardware/${name}/recovery-key`, body);
const keysOf = async (as: TestServer, name: string, body = {}) =>
  (await as.ok('POST', `/hardware/${name}/recovery-key`, body)).keys.map(({ key }) => key);

/** The agent's real loop, with an `encrypt` that only makes a key. The VM test has the real one. */
async function agentOn(name: string, { during = async () => {}, next = async () => {}, change = (sent) => sent } = {}) {
  const made: { key: string; uuid: string; bytes: Buffer }[] = [];
  const actions = [
    implement(encrypt, async ({ name: volume }) => {
      const [key, uuid] = [randomBytes(32), randomUUID()];
      made.push({ key: spelt(key), uuid, bytes: key });
      await during();
      return { outputs: { uuid }, recoveryKey: change({ volume, uuid, key }) };
    }),
    implement(unpack, async () => undefined),
    implement(noop, () => next().then(() => undefined)),
  ];
  const agent = simulateAgent(await server.agentEnv(name), { actions });
  const stop = () => agent.powerOff().catch(() => undefined);
  agent.ended.catch(() => undefined);
  onTestFinished(stop);
  return { made, stop };
}

let runs = 0;
async function run(name: string, { state = 'success', params = {} } = {}) {
  const id = `run-${++runs}`;
  await server.apply([workflow(id, { template: 'encrypt', hardware: name, params })]);
  return { id, status: await reaches(server, `/workflows/${id}`, state) };
}

async function encrypted(name: string, options = {}) {
  await server.apply([hardware(name)]);
  const { made, stop } = await agentOn(name, options);
  return { made, stop, ...(await run(name)) };
}

it("spells a key in systemd's form", () => {
  const key = Buffer.from(`${'0123456789abcdef'.repeat(3)}ff00ff00a5a5a5a5`, 'hex');
  expect(spelt(key)).toBe(`${'cbdefghi-jklnrtuv-'.repeat(3)}vvccvvcc-lglglglg`);
});

it('stores the key sealed before the next action, and shows it nowhere else', async () => {
  let atNextAction: string[] = [];
  const next = async () => {
    atNextAction = await keysOf(server, 'sealed');
  };
  const { made, id } = await encrypted('sealed', { next });
  const [{ key, uuid, bytes }] = made;
  expect(atNextAction).toEqual([key]);
  expect(bytes).toEqual(Buffer.alloc(32));

  const tables = await server.sql("select tablename from pg_tables where schemaname = 'public'");
  const dump = JSON.stringify(
    await server.sql(tables.map(({ tablename }) => `select t::text from ${tablename} t`).join(' union all ')),
  );
  const paths = ['/export', '/audit', '/hardware/sealed', `/workflows/${id}`, '/events?kind=Hardware&name=sealed'];
  const answers = await Promise.all(paths.map(async (path) => (await server.api('GET', path)).text));
  expect(dump).toContain(uuid);
  expect(answers.at(-1)).toContain(`stored the recovery key of the volume root, ${uuid}`);
  for (const text of [dump, ...answers]) expect(text).not.toContain(key);
});

it('is named by explain when the first boot is not reported', async () => {
  const actions = [
    { name: 'encrypt', uses: 'encrypt', with: { name: 'root', partition: 1 } },
    { name: 'boot', uses: 'await-boot', with: { port: 22 } },
  ];
  await server.apply([
    hardware('mute'),
    template('mute', actions),
    workflow('mute', { template: 'mute', hardware: 'mute' }),
  ]);
  await agentOn('mute');
  await expect
    .poll(async () => (await server.cli(['hardware', 'explain', 'mute'])).stdout)
    .toContain('ingot hardware recovery-key mute');
});

it('gives it to an admin only, and audits each try', async () => {
  const [{ key, uuid }] = (await encrypted('audited')).made;
  for (const role of ['viewer', 'operator']) {
    const { token } = await server.ok('POST', '/tokens', { name: role, role });
    expect((await read(asToken(server, token), 'audited')).status).toBe(403);
  }
  const { stdout } = await server.cli(['hardware', 'recovery-key', 'audited']);
  expect(stdout).toMatch(new RegExp(`^VOLUME +KEY +UUID +WORKFLOW +TIME\nroot +${key} +${uuid} +run-`));
  const tries = async () =>
    (await server.ok('GET', '/audit?name=audited')).items
      .filter(({ path }) => path.endsWith('/recovery-key'))
      .map(({ role, status }) => `${role} ${status}`)
      .sort();
  await expect.poll(tries).toEqual(['admin 200', 'operator 403', 'viewer 403']);
  await server.apply([hardware('plain')]);
  expect((await read(server, 'plain')).text).toContain('plain has no recovery key');
  expect((await read(server, 'absent')).status).toBe(404);
});

it('keeps earlier keys through a reinstall, a rename and a deletion', async () => {
  const { made, stop } = await encrypted('kept');
  await run('kept', { params: { volume: 'data' } });
  await run('kept');
  await stop();
  const [first, data, second] = made.map(({ key }) => key);
  expect(await keysOf(server, 'kept')).toEqual([second, data]);
  expect((await server.cli(['hardware', 'recovery-key', 'kept'])).stderr).toContain('--all shows 1 earlier key');

  await server.ok('POST', '/hardware/kept/accept', { name: 'renamed', wipe: false });
  await server.ok('DELETE', '/hardware/renamed?force=true');
  expect(await keysOf(server, 'renamed', { all: true })).toEqual([second, data, first]);
  expect(await keysOf(server, made[0].uuid)).toEqual([first]);
  await server.apply([hardware('renamed')]);
  expect(await keysOf(server, 'renamed')).toEqual([second, data]);
});

it('gets a new key from a claim, a reinstall and a rollout', async () => {
  const [name] = await available(server, 'fleet', [{}]);
  const { made } = await agentOn(name);
  const actions = [
    { name: 'encrypt', uses: 'encrypt', with: { name: 'data', partition: 2 } },
    {
      name: 'unpack',
      uses: 'unpack',
      with: { archive: 'http://a.example/a.tar', mounts: [{ path: '/', partition: 1 }] },
    },
  ];
  await server.apply([
    template('install', actions),
    record('Claim', 'fleet', { template: 'install', selector: { pool: 'fleet' } }),
  ]);
  await reaches(server, '/claims/fleet', 'ready');
  await server.ok('POST', '/hardware/reinstall', { hardware: [name], confirm: true });
  await expect
    .poll(async () => made.length === 2 && !(await statusOf(server, `/hardware/${name}`)).workflow)
    .toBe(true);
  expect(await server.cli('rollout create again -t install --claim fleet --yes --wait'.split(' '))).toMatchObject({
    code: 0,
  });
  expect(made).toHaveLength(3);
  expect(await keysOf(server, name, { all: true })).toEqual(made.map(({ key }) => key).reverse());
});

it('keeps the key of an attempt that was cancelled while it ran', async () => {
  await server.apply([hardware('late'), workflow('late', { template: 'encrypt', hardware: 'late' })]);
  const { made } = await agentOn('late', { during: () => server.ok('POST', '/workflows/late/cancel') });
  await expect.poll(() => keysOf(server, 'late').catch(() => [])).toHaveLength(1);
  expect(await keysOf(server, 'late')).toEqual([made[0].key]);
});

it.each([
  ['none', () => undefined],
  ['short', (sent) => ({ ...sent, key: sent.key.subarray(1) })],
  ['bad-uuid', (sent) => ({ ...sent, uuid: 'x\0' })],
])('fails the action, and runs no other, if the key is %s', async (name, change) => {
  await server.apply([hardware(name)]);
  await agentOn(name, { change });
  const { status } = await run(name, { state: 'failed' });
  expect(status.message).toContain('the agent sent no recovery key');
  expect(status.actions.map(({ state }) => state)).toEqual(['failed', 'skipped']);
});

it("gives a project's admin the keys since its claim, for as long as it holds the machine", async () => {
  const [name] = await available(server, 'shared', [{}]);
  const { made } = await agentOn(name);
  await run(name);
  // Back in the pool, as after a wipe.
  await server.sql("update hardware set status = status - 'takenBy' where name = $1", [name]);
  const admin = await newProject(server, 'team', { selector: { pool: 'shared' } }, 'admin');
  await admin.apply([record('Claim', 'own', { template: 'encrypt' })]);
  await expect.poll(() => keysOf(admin, name, { all: true }).catch(() => [])).toHaveLength(1);
  expect(await keysOf(admin, name, { all: true })).toEqual([made[1].key]);
  expect((await read(admin, made[0].uuid)).status).toBe(404);
  expect((await read(await memberOf(server, 'team'), name)).status).toBe(403);

  await admin.ok('POST', '/hardware/release', { hardware: [name], confirm: true });
  expect((await read(admin, name)).status).toBe(404);
  expect(await keysOf(server, name, { all: true })).toEqual([made[1].key, made[0].key]);
});

it('survives a rotation and a restore, also of a backup that is older than it', async () => {
  const [{ key }] = (await encrypted('rotated')).made;
  const sealedWith = async () =>
    (await server.sql("select distinct split_part(secrets->>'key', ':', 2) as id from recovery_keys")).map(
      ({ id }) => id,
    );
  const before = await sealedWith();
  const { items } = await server.ok('POST', '/keys/rotate', {});
  const current = items.find(({ state }) => state === 'current').id;
  expect([before.includes(current), await sealedWith()]).toEqual([false, [current]]);

  const file = join(server.directory, 'backup.tar');
  const ingot = (...args: string[]) =>
    launchWarm(INGOT, [...args, '--data-dir', server.dataDir], { env: { DATABASE_URL: server.databaseUrl } }).exited;
  expect(await ingot('backup', file)).toMatchObject({ code: 0 });
  await server.ok('POST', '/keys/rotate', {});
  const [newer] = (await encrypted('newer')).made;
  await server.process.kill();
  await server.sql("delete from recovery_keys where hardware = 'rotated'");
  await expect.poll(() => ingot('restore', file, '--yes')).toMatchObject({ code: 0 });
  await server.restart();
  expect(await keysOf(server, 'rotated')).toEqual([key]);
  expect(await keysOf(server, 'newer')).toEqual([newer.key]);
});

// Last, because the server is then without its key.
it('says so if the encryption key is lost', async () => {
  await encrypted('lost');
  await server.process.kill();
  rmSync(join(server.dataDir, 'encryption.key'));
  await server.restart();
  const { code, stdout, stderr } = await server.cli(['hardware', 'recovery-key', 'lost']);
  expect([code, stdout, stderr]).toEqual([
    1,
    expect.stringContaining('root'),
    expect.stringContaining('ingot key list'),
  ]);
});
