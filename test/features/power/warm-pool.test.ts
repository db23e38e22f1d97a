import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { place } from '../../../src/features/claims/placement.ts';
import type { Launched } from '../../support/processes.ts';
import { script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { Box, login, redfish } from '../bmc/support.ts';
import { addNode, QUICK } from '../lifecycle/site.ts';
import { eventsOf, hardware, inventory, setStatus, statusOf } from '../lifecycle/support.ts';
import { writeBootImage } from '../netboot/support/site.ts';

const START = ['boot network', 'on'];
const RESTART = ['boot network', 'off', 'on'];
const wiped = (result = 'full') => ({
  standing: 'accepted',
  wipe: { id: 'first', reason: 'accept', state: 'done', requestedAt: '2026-01-01T00:00:00.000Z', result },
});

// Two replicas fill every pool.
let server: TestServer;
let replica: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK, fastSweeps: true });
  const { databaseUrl, dataDir } = server;
  replica = await TestServer.start({ args: QUICK, fastSweeps: true, databaseUrl, dataDir });
});
afterAll(() => Promise.all([replica.stop(), server.stop()]));

async function makeAvailable(via: TestServer, name: string, pool: string, status: object = {}) {
  await setStatus(via, name, { ...wiped(), ...status });
  await via.ok('POST', '/hardware/label', { hardware: [name], set: { pool } });
}

/** Available machines with the label `pool`, which are off. Each runs the agent's loop when it netboots. */
async function nodes({ onTestFinished }: TestContext, pool: string, specs: object[], via = server) {
  const all = [];
  for (const [index, { status, ...spec }] of (specs as { status?: object }[]).entries()) {
    const node = await addNode(via, `${pool}-${index + 1}`, spec);
    onTestFinished(() => node.close());
    await makeAvailable(via, node.name, pool, status);
    all.push(node);
  }
  return all;
}

const setPool = (name: string, count: number, selector: unknown = { pool: name }, via = server) =>
  via.apply([{ kind: 'WarmPool', metadata: { name }, spec: { count, selector } }]);
const poolOf = async (name: string, via = server) => (await via.ok('GET', `/warm-pools/${name}`)).status;
const machinesOf = async (name: string, via = server) =>
  (await poolOf(name, via)).machines.map(({ hardware, state }) => `${hardware} ${state}`).join(', ');

async function claim({ expect }: TestContext, name: string, spec: object) {
  await server.apply([{ kind: 'Claim', metadata: { name }, spec }]);
  const members = async () => (await server.ok('GET', `/claims/${name}`)).status.members;
  await expect.poll(members).not.toEqual([]);
  return (await members()).map(({ hardware }) => hardware);
}

/** Ends the wait of a machine, if it is in this state. */
const expire = (via: TestServer, name: string, state: string) =>
  via.sql(
    'update warm_machines set due_at = now() where state = $2 and hardware_id = (select id from hardware where name = $1) returning 1',
    [name, state],
  );

/** A machine that runs the agent's real program when it netboots. */
class Computer extends Box {
  agent?: Promise<Launched>;
  constructor(
    readonly name: string,
    readonly disk: string,
  ) {
    super();
  }
  override start(device: string | undefined) {
    super.start(device);
    if (device === 'network') this.agent = server.startAgent(this.name, [`/dev/sda=${this.disk}`]);
  }
  override powerOff() {
    super.powerOff();
    void this.agent?.then((agent) => agent.kill('SIGKILL'));
  }
}

describe.concurrent('a warm pool', () => {
  test('gives a claim a waiting agent with no power cycle, refills, and switches off what it no longer needs', async (t) => {
    const computers = [];
    for (const name of ['real-1', 'real-2', 'real-3']) {
      const computer = new Computer(name, join(server.directory, `${name}.img`));
      await writeFile(computer.disk, Buffer.alloc(4 << 20));
      const bmc = await redfish(computer);
      t.onTestFinished(() => void bmc.close());
      await server.apply([hardware(name, { bmc: { address: bmc.address, ...login } }, { spare: name })]);
      await makeAvailable(server, name, 'real');
      computers.push({ computer, commands: bmc.chassis.commands });
    }
    const [first, second, third] = computers;
    const cli = async (...args: string[]) => (await server.cli(['warm-pool', ...args])).stdout;
    await cli('create', 'real', '--count', '1', '-l', 'pool=real,spare!=real-1');
    await t.expect.poll(() => poolOf('real')).toMatchObject({ state: 'ready', ready: 1 });
    t.expect(await cli('get', 'real')).toMatch(/1 of 1 ready.*real-2 +ready/s);

    const mark = script('mark', `printf written | dd of=${second.computer.disk} conv=notrunc`);
    await server.apply([template('mark', [mark])]);
    t.expect(await claim(t, 'real', { selector: { pool: 'real' }, template: 'mark' })).toEqual(['real-2']);
    await t.expect.poll(() => server.ok('GET', '/claims/real')).toMatchObject({ status: { state: 'ready' } });
    t.expect((await readFile(second.computer.disk, 'latin1')).slice(0, 7)).toBe('written');
    await t.expect.poll(() => machinesOf('real')).toBe('real-3 ready');

    await cli('resize', 'real', '0');
    await t.expect.poll(() => third.computer.isOn).toBe(false);
    t.expect([first.commands, second.commands, third.commands]).toEqual([[], START, [...START, 'off']]);
  });

  test('touches no machine that is not free for it, and says why it is short', async (t) => {
    const status = (memory: number) => ({ inventory: inventory({ memory }) });
    const large = status(2 ** 36);
    const untouched = await nodes(t, 'short', [
      { protected: true, status: large },
      { cordoned: true, status: large },
      { status: { ...large, heldAt: '2026-01-01T00:00:00.000Z' } },
      { power: 'off', status: large },
      { netboot: { enabled: false }, status: large },
      { status: { ...large, takenBy: 'workflow other' } },
      { status: status(2 ** 30) },
    ]);
    await server.apply([hardware('short-manual')]);
    await makeAvailable(server, 'short-manual', 'short', large);
    await setPool('short', 2, {
      labels: { pool: 'short' },
      match: [{ field: 'inventory.memory', op: 'gte', value: '2GiB' }],
    });
    await t.expect
      .poll(() => poolOf('short'))
      .toMatchObject({
        state: 'short',
        message:
          "0 of 2 ready; of the other available machines, 3 are protected, cordoned, held or being checked, 1 has no BMC that can switch it off, 1 has spec.power set, 1 has netboot disabled, 1 fails the selector's inventory tests",
      });
    t.expect(untouched.flatMap(({ commands }) => commands)).toEqual([]);

    untouched[1].netboots = false;
    await server.ok('POST', '/hardware/uncordon', { hardware: ['short-2'] });
    await t.expect.poll(() => untouched[1].commands).toEqual(START);
    await server.ok('POST', '/hardware/protect', { hardware: ['short-2'] });
    await t.expect.poll(() => eventsOf(server, 'short-2')).toContain('warm-ended');
    t.expect(untouched.flatMap(({ commands }) => commands)).toEqual(START);
  });

  test('shares no machine with another, and switches its own off when it is deleted', async (t) => {
    const machines = await nodes(t, 'twin', [{}, {}, {}]);
    await Promise.all([setPool('twin', 2), setPool('twin-b', 2, { pool: 'twin' }, replica)]);
    const both = async () => [await poolOf('twin'), await poolOf('twin-b')].sort((a, b) => a.ready - b.ready);
    await t.expect
      .poll(both)
      .toMatchObject([{ ready: 1, message: t.expect.stringContaining('2 belong to other warm pools') }, { ready: 2 }]);
    t.expect(machines.map(({ commands }) => commands)).toEqual([START, START, START]);
    await server.ok('DELETE', '/warm-pools/twin-b');
    await t.expect.poll(() => poolOf('twin')).toMatchObject({ ready: 2 });
    await t.expect.poll(() => machines.filter(({ isOn }) => isOn).length).toBe(2);
    await server.ok('DELETE', '/warm-pools/twin');
    await t.expect.poll(() => machines.filter(({ isOn }) => isOn)).toEqual([]);
    for (const at of [1, 2, 3]) t.expect(await eventsOf(server, `twin-${at}`)).toContain('warm-ended');
  });

  test('never offers the agent that a machine had before, and starts no machine that may hold a system', async (t) => {
    const unwiped = { wipe: null, unwiped: true };
    const specs = [{}, { status: unwiped }, { status: { unwiped: true } }].map((spec) => ({ cordoned: true, ...spec }));
    const [used, running, off] = await nodes(t, 'used', specs);
    await server.sql("update hardware set status = status - 'wipe' where name = 'used-2'");
    used.startAgent();
    running.isOn = true;
    await t.expect.poll(() => statusOf(server, 'used-1')).toMatchObject({ agent: { connected: true } });
    const { bootId } = (await statusOf(server, 'used-1')).agent;
    await setPool('used', 2);
    await server.ok('POST', '/hardware/uncordon', { selector: 'pool=used' });
    await t.expect.poll(() => machinesOf('used')).toBe('used-1 ready');
    t.expect((await statusOf(server, 'used-1')).agent.bootId).not.toBe(bootId);
    await t.expect.poll(async () => (await poolOf('used')).message).toContain('2 have not been wiped');
    t.expect([running.commands, off.commands]).toEqual([[], []]);

    await claim(t, 'used', { selector: { pool: 'used' }, template: 'hello' });
    await t.expect.poll(() => server.ok('GET', '/claims/used')).toMatchObject({ status: { state: 'ready' } });
    const owners = (await statusOf(server, 'used-1')).agent.bootId;
    const boots = used.boots.length;
    await server.ok('DELETE', '/claims/used?confirm=true');
    await t.expect.poll(() => machinesOf('used')).toBe('used-1 ready');
    t.expect((await statusOf(server, 'used-1')).agent.bootId).not.toBe(owners);
    t.expect(used.boots.length).toBe(boots + 1);
  });

  test("comes after a claim's own wishes and a full erase, and before machines that are off or still starting", async (t) => {
    const [starting] = await nodes(t, 'rank', [{}, {}, {}, {}, { status: wiped('quick') }]);
    starting.netboots = false;
    for (const index of [1, 2, 3, 4, 5])
      await server.ok('POST', '/hardware/label', { hardware: [`rank-${index}`], set: { n: `${index}` } });
    await setPool('rank', 3, 'pool=rank,n in (1,4,5)');
    await t.expect.poll(() => machinesOf('rank')).toBe('rank-1 starting, rank-4 ready, rank-5 ready');
    const spec = { count: 5, selector: { pool: 'rank' }, prefer: [{ weight: 1, selector: { n: '3' } }] };
    t.expect(await claim(t, 'rank', spec)).toEqual(['rank-3', 'rank-4', 'rank-2', 'rank-1', 'rank-5']);
  });

  test('decides between equal domains under affinity', ({ expect }) => {
    const candidates = [{ domain: 'a' }, { domain: 'b', isWarm: true }, { domain: 'b' }].map((each) => ({
      ...each,
      score: 0,
    }));
    expect(place(candidates, 1, { policy: 'affinity', topologyKey: 'rack' })).toEqual([candidates[1]]);
  });

  test('refuses a selector that cannot be read', async ({ expect }) => {
    const body = { metadata: { name: 'bad' }, spec: { count: 1, selector: 'rack in (' } };
    const answer = await server.api('POST', '/warm-pools', body);
    expect([answer.status, JSON.stringify(answer.body)]).toEqual([400, expect.stringContaining('spec.selector')]);
  });
});

describe.concurrent('a warm pool whose machines fail', () => {
  // An agent may be silent for 3 s, and the tests end the longer waits themselves.
  let site: TestServer;
  beforeAll(async () => {
    site = await TestServer.start({ args: [...QUICK, '--boot-timeout', '30s'], fastSweeps: true });
  });
  afterAll(() => site.stop());

  test('sets aside one that does not boot and one whose BMC refuses, and tries another', async (t) => {
    const [dead, locked] = await nodes(t, 'fail', [{}, { cordoned: true }, {}], site);
    dead.netboots = false;
    await site.apply([{ kind: 'Hardware', metadata: { name: locked.name }, spec: { bmc: { password: 'wrong' } } }]);
    await site.ok('POST', '/hardware/uncordon', { hardware: [locked.name] });
    await setPool('fail', 1, undefined, site);
    await t.expect.poll(() => expire(site, 'fail-1', 'booting')).toHaveLength(1);
    await t.expect.poll(() => machinesOf('fail', site)).toBe('fail-1 failed, fail-2 failed, fail-3 ready');
    t.expect((await poolOf('fail', site)).machines.map(({ message }) => message)).toEqual([
      'no agent connected within 30s. See why with: ingot hardware explain fail-1',
      t.expect.stringMatching(/^it could not be started: .*password/),
      undefined,
    ]);
    await t.expect.poll(() => dead.commands).toEqual([...START, 'off']);

    dead.netboots = true;
    await setPool('fail', 2, undefined, site);
    await t.expect.poll(() => machinesOf('fail', site)).toBe('fail-1 ready, fail-3 ready');
  });

  test('stops after five failures, and does not work through the fleet', async (t) => {
    const machines = await nodes(t, 'many', [{}, {}, {}, {}, {}, {}, {}], site);
    for (const machine of machines) machine.netboots = false;
    await setPool('many', 5, undefined, site);
    await t.expect.poll(() => machines.filter(({ isOn }) => isOn)).toHaveLength(5);
    const mine =
      "from warm_machines where state = 'booting' and pool_id = (select id from warm_pools where name = 'many')";
    await t.expect.poll(() => site.sql(`select ${mine}`)).toHaveLength(5);
    await site.sql(`update warm_machines set due_at = now() where hardware_id in (select hardware_id ${mine})`);
    await t.expect.poll(async () => (await poolOf('many', site)).message).toContain('5 failed; so many have failed');
    t.expect(machines.slice(5).flatMap(({ commands }) => commands)).toEqual([]);
  });

  test('restarts one whose boot is no longer accepted, and sets it aside if its next agent dies', async (t) => {
    const [machine] = await nodes(t, 'lost', [{}], site);
    const noted = "select from warm_machines, hardware where id = hardware_id and name = 'lost-1' and state = 'ready'";
    await setPool('lost', 1, undefined, site);
    await t.expect.poll(() => site.sql(noted)).toHaveLength(1);
    // Another MAC ends the boot and its credential.
    await site.apply([hardware('lost-1', { bmc: { address: machine.bmc.address, ...login } }, { pool: 'lost' })]);
    await t.expect.poll(() => machine.commands).toEqual([...START, ...RESTART]);
    await t.expect.poll(() => site.sql(noted)).toHaveLength(1);
    machine.powerOff();
    machine.isOn = true;
    await t.expect
      .poll(() => poolOf('lost', site))
      .toMatchObject({ state: 'short', machines: [{ message: 'its agent went silent again after a restart' }] });
  });
});

test('a new boot image restarts the waiting machines once, and a restart of the server does not', async (t) => {
  await replica.stop();
  const [machine] = await nodes(t, 'image', [{}]);
  await setPool('image', 1);
  await t.expect.poll(() => machinesOf('image')).toBe('image-1 ready');
  await writeBootImage(server.dataDir);
  await t.expect
    .poll(async () => (await poolOf('image')).machines)
    .toMatchObject([{ state: 'ready', message: 'the boot image was replaced' }]);

  await server.process.kill();
  await writeBootImage(server.dataDir);
  await server.restart();
  const stored = "select from warm_pools where name = 'image' and status->>'message' = $1";
  await setPool('image', 2);
  await t.expect
    .poll(() => server.sql(stored, ['1 of 2 ready; no other machine is available and matches']))
    .toHaveLength(1);
  t.expect(machine.commands).toEqual([...START, ...RESTART]);
});
