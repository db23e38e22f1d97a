import { randomUUID } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { addToClaim, releaseFromClaim } from '../../../src/features/hardware/pool.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { login, redfish } from '../bmc/support.ts';
import { addNode, QUICK } from './site.ts';
import { eventsOf, hardware, installed, newMac, phaseOf, statusOf } from './support.ts';

let server: TestServer;
let db: Database;
beforeAll(async () => {
  server = await TestServer.start({ args: [...QUICK, '--power-recheck', '1s'] });
  db = new Database(server.databaseUrl as string, createLog('silent'));
});
afterAll(() => db.close().finally(() => server.stop()));

async function node({ onTestFinished }: TestContext, name: string, spec?: object, status?: object, on = server) {
  const added = await addNode(on, name, spec, status);
  onTestFinished(() => added.close());
  return added;
}

const verb = (name: string, action: string, body = {}) =>
  server.ok('POST', `/hardware/${name}/${action}`, { confirm: true, ...body });
const becomes = ({ expect }: TestContext, name: string, status: object) =>
  expect.poll(() => statusOf(server, name)).toMatchObject(status);
const off = { power: { state: 'off' } };

describe.concurrent('the reconciler', () => {
  test('wipes on acceptance and on release, and leaves the machine off', async (t) => {
    const machine = await node(t, 'cycle');
    await verb('cycle', 'accept');
    await becomes(t, 'cycle', { phase: 'available', ...off });
    await server.ok('POST', '/workflows', {
      metadata: { name: 'use' },
      spec: { template: 'hello', hardware: 'cycle' },
    });
    await t.expect.poll(async () => (await server.ok('GET', '/workflows/use')).status.state).toBe('success');

    const release = () => server.api('POST', '/hardware/cycle/release', { confirm: true }, { 'idempotency-key': 'r' });
    await release();
    await t.expect.poll(() => machine.ran).toEqual(['wipe 1', 'noop 2', 'wipe 2']);
    await becomes(t, 'cycle', { phase: 'available', ...off });
    t.expect(machine.commands.join()).toBe('boot network,on,off,boot network,on,off');
    const moves = (await eventsOf(server, 'cycle')).filter(
      (type) => type !== 'agent-started' && !type.startsWith('powered'),
    );
    t.expect(moves.join()).toBe('created,accepted,wiping,wiped,taken,released,wiping,wiped');

    await server.ok('POST', '/workflows', { spec: { template: 'hello', hardware: 'cycle' } });
    t.expect((await release()).body.status.phase).toBe('in-use');
  });

  test('erases every disk with the real agent and no BMC, and clears `installed`', async (t) => {
    await server.apply([hardware('real', {}, {}, { installed })]);
    const disks = ['a', 'b'].map((letter) => join(server.directory, `${letter}.img`));
    for (const path of disks) await writeFile(path, Buffer.alloc(8 << 20, 0xee));
    await verb('real', 'release');
    await server.startAgent('real', [`/dev/sda=${disks[0]}`, `/dev/sdb=${disks[1]}`]);
    await becomes(t, 'real', { phase: 'available' });
    t.expect(await statusOf(server, 'real')).not.toHaveProperty('installed');
    for (const path of disks) t.expect((await readFile(path)).subarray(0, 4096).some(Boolean)).toBe(false);
  });

  test('quarantines a machine whose wipe fails, and starts it into the agent alone', async (t) => {
    const machine = await node(t, 'bad-disk', {}, { installed });
    machine.wipeError = 'I/O error';
    await verb('bad-disk', 'release');
    await becomes(t, 'bad-disk', {
      phase: 'quarantined',
      wipe: { tries: 1, message: t.expect.stringContaining('I/O error') },
    });
    const { workflow } = (await statusOf(server, 'bad-disk')).wipe;
    await t
      .expect(server.ok('POST', `/workflows/${workflow}/retry`, { reinstall: true }))
      .rejects.toThrow('is quarantined');
    await server.ok('POST', '/hardware/bad-disk/label', { set: { disk: 'bad' } });
    const claim = await server.ok('POST', '/claims', {
      metadata: { name: 'any' },
      spec: { selector: { disk: 'bad' } },
    });
    t.expect(claim.status.message).toBe('needs 1 machine: 1 matches, 0 are free');
    await server.ok('DELETE', '/claims/any');
    await server.ok('POST', '/hardware/bad-disk/power', { operation: 'cycle' });
    await t.expect.poll(() => machine.boots).toEqual(['network', 'network']);

    machine.wipeError = '';
    await verb('bad-disk', 'wipe');
    await becomes(t, 'bad-disk', { phase: 'available' });
  });

  test('spends no more than two logins on a stale password, however often it looks', async (t) => {
    const machine = await node(t, 'polled');
    machine.bmc.login.password = 'the-new-one';
    await verb('polled', 'accept', { wipe: false });
    await becomes(t, 'polled', { power: { message: t.expect.stringContaining('is not tried again') } });
    t.expect(machine.bmc.badLogins).toBe(2);
    await verb('polled', 'set-bmc', { password: 'the-new-one', confirm: undefined });
    await becomes(t, 'polled', off);
  });

  test('cycles a silent machine three times, and then leaves it quarantined and off', async (t) => {
    const impatient = await TestServer.start({ args: [...QUICK, '--boot-timeout', '4s'] });
    t.onTestFinished(() => impatient.stop());
    const machine = await node(t, 'silent', {}, undefined, impatient);
    machine.netboots = false;
    await impatient.ok('POST', '/hardware/silent/accept', { confirm: true });
    await t.expect
      .poll(() => statusOf(impatient, 'silent'))
      .toMatchObject({ phase: 'quarantined', wipe: { tries: 3 }, ...off });
    t.expect(machine.boots.length).toBeLessThanOrEqual(3);
    t.expect(machine.boots.length).toBeGreaterThan(1);
  });

  test('keeps a claimed machine on, and ends its work and wipes it when the claim lets go', async (t) => {
    const machine = await node(t, 'member');
    machine.netboots = false;
    const { metadata } = await verb('member', 'accept', { wipe: false });
    const claim = { id: randomUUID(), name: 'web' };
    await db.transaction((tx) => addToClaim(tx, [metadata.id], claim));
    await t.expect.poll(() => machine.isOn).toBe(true);
    machine.powerOff();
    await t.expect.poll(() => machine.boots).toEqual([undefined, undefined]);

    await server.ok('POST', '/workflows', {
      metadata: { name: 'left' },
      spec: { template: 'hello', hardware: 'member', reinstall: true },
    });
    await t.expect
      .poll(async () => (await server.ok('GET', '/workflows/left')).status.workers.default.powered)
      .toBeDefined();
    machine.netboots = true;
    await db.transaction((tx) => releaseFromClaim(tx, claim));
    await becomes(t, 'member', { phase: 'available' });
    t.expect([(await server.ok('GET', '/workflows/left')).status.state, machine.ran.length]).toEqual(['cancelled', 1]);
  });

  test("follows the operator's preference, and touches no machine outside the pool or behind a cordon", async (t) => {
    const [warm, outside, cordoned] = [
      await node(t, 'warm', { power: 'on' }),
      await node(t, 'outside', { power: 'on' }),
      await node(t, 'cordoned', { cordoned: true }),
    ];
    let calls = 0;
    for (const { bmc } of [outside, cordoned]) bmc.server.on('request', () => calls++);
    await verb('cordoned', 'accept');
    await verb('warm', 'accept', { wipe: false });
    await becomes(t, 'warm', { agent: { connected: true } });
    await server.ok('POST', '/hardware/warm/power', { operation: 'auto' });
    await t.expect.poll(() => warm.isOn).toBe(false);
    t.expect([calls, await phaseOf(server, 'cordoned')]).toEqual([0, 'wiping']);
    await verb('cordoned', 'uncordon');
    await becomes(t, 'cordoned', { phase: 'available' });
  });

  test('starts no workflow and calls no BMC for a fleet that comes from another database', async (t) => {
    const to = await TestServer.start({ args: QUICK });
    t.onTestFinished(() => to.stop());
    const machines = [await node(t, 'moved-0', {}, { installed }), await node(t, 'moved-1', { cordoned: true })];
    await verb('moved-0', 'accept', { wipe: false });
    await verb('moved-1', 'accept');
    const spec = { template: 'hello', hardware: 'moved-0', reinstall: true };
    await server.ok('POST', '/workflows', { metadata: { name: 'moved' }, spec });
    const paths = ['/workflows/moved', '/hardware/moved-0', '/hardware/moved-1'];
    const records = await Promise.all(paths.map((path) => server.ok('GET', path)));
    // The first server goes on with its own BMCs, so the second gets others.
    let calls = 0;
    for (const { spec } of records.slice(1)) {
      const bmc = await redfish();
      t.onTestFinished(() => bmc.close());
      bmc.server.on('request', () => calls++);
      Object.assign(spec, { bmc: { address: bmc.address, ...login }, cordoned: undefined });
    }
    await to.apply(records);
    await to.apply(records.map(({ status, ...definition }) => definition));

    // Once it has wiped a machine of its addToClaim, the reconciler has looked at them all.
    await node(t, 'native', {}, undefined, to);
    await to.ok('POST', '/hardware/native/accept', { confirm: true });
    await t.expect.poll(() => statusOf(to, 'native')).toMatchObject({ phase: 'available', ...off });
    const phases = await Promise.all(machines.map(({ name }) => phaseOf(to, name)));
    t.expect([phases, calls, await to.sql('select from assignments')]).toEqual([['in-use', 'quarantined'], 0, []]);
  });

  test('retires what it could erase, with a record and its address freed, and quarantines the rest', async (t) => {
    const at = (host: number) => ({ interfaces: [{ mac: newMac(), address: `192.0.2.${host}/24` }] });
    const [, dead, failing] = [
      await node(t, 'r-good', at(1)),
      await node(t, 'r-dead', at(2)),
      await node(t, 'r-disk', at(3)),
    ];
    dead.bmc.login.password = 'lost';
    failing.wipeError = 'medium error';
    await server.ok('POST', '/hardware/retire', { hardware: ['r-good', 'r-dead', 'r-disk'], confirm: true });
    await becomes(t, 'r-good', { phase: 'retired', erasures: [{ serial: 'r-good-disk' }], ...off });
    await becomes(t, 'r-dead', { phase: 'quarantined' });
    await becomes(t, 'r-disk', { phase: 'quarantined', erasures: [{ error: 'medium error' }] });
    await server.apply([hardware('heir', at(1))]);
    await t.expect(server.apply([hardware('early', at(3))])).rejects.toThrow('belongs to r-disk');
  });

  test('reinstalls with the same revision and parameters, secret ones too', async (t) => {
    const parameters = { token: { secret: true, required: true } };
    const revision = (text: string) =>
      template('os', [script('check', text, { with: { script: text, env: { T: '{{params.token}}' } } })], {
        parameters,
      });
    await server.apply([hardware('again'), revision('test "$T" = hush')]);
    await t.expect(verb('again', 'reinstall')).rejects.toThrow('no workflow to run again');
    await server.startAgent('again');
    await server.ok('POST', '/workflows', { spec: { template: 'os', hardware: 'again', params: { token: 'hush' } } });
    const states = async () =>
      (await server.ok('GET', '/workflows?hardware=again')).items.map(
        ({ status }: { status: { state: string } }) => status.state,
      );
    await t.expect.poll(states).toEqual(['success']);
    await server.apply([revision('false')]);
    await t.expect(verb('again', 'reinstall', { confirm: false })).rejects.toThrow('confirmation_required');
    await verb('again', 'reinstall');
    await t.expect.poll(states).toEqual(['success', 'success']);
  });

  test('lets a forced delete end at once, with a BMC that hangs, and leaves nothing', async (t) => {
    const machine = await node(t, 'doomed', {}, { installed });
    const called = new Promise((resolve) => {
      machine.bmc.intercept = () => new Promise(() => resolve(true));
    });
    await server.ok('POST', '/workflows', {
      metadata: { name: 'last' },
      spec: { template: 'hello', hardware: 'doomed', reinstall: true },
    });
    await called;
    const { metadata } = await server.ok('GET', '/hardware/doomed');
    t.expect((await server.cli(['hardware', 'delete', 'doomed', '--force'])).code).toBe(0);
    t.expect((await server.ok('GET', '/workflows/last')).status.state).toBe('cancelled');
    await t.expect
      .poll(() => server.sql('select 1 from bmcs where endpoint = $1', [machine.bmc.address.split('//')[1]]))
      .toEqual([]);
    for (const { table_name: table } of await server.sql(
      "select table_name from information_schema.columns where column_name = 'hardware_id'",
    ))
      t.expect(await server.sql(`select 1 from ${table} where hardware_id = $1`, [metadata.id])).toEqual([]);
  });
});
