import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, type TestContext, test } from 'vitest';
import type { Profile } from '../../../src/apps/lab/bmc/redfish/profile.ts';
import { PROFILES } from '../../../src/apps/lab/bmc/redfish/profiles.ts';
import { redfishError } from '../../../src/apps/lab/bmc/redfish.ts';
import { ReplayedBmc } from '../../../src/apps/lab/bmc/replay.ts';
import { BMC_STEPS, checkReplay } from '../../../src/apps/lab/replay.ts';
import { INGOT, launch } from '../../support/processes.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { Box, ipmi, login, redfish } from '../bmc/support.ts';
import { QUICK } from '../lifecycle/site.ts';
import { disk, hardware, inventory, newMac, setStatus, statusOf } from '../lifecycle/support.ts';
import { writeBootImage } from '../netboot/support/site.ts';

let server: TestServer;
const programs = mkdtempSync(join(tmpdir(), 'ingot-replay-'));
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK, env: { PATH: `${programs}:${process.env.PATH}` } });
  await writeBootImage(server.dataDir);
  const spec = { cidr: '192.0.2.0/24', interface: 'absent0', address: '192.0.2.1', dhcp: { mode: 'external' } };
  await server.apply([{ kind: 'Network', metadata: { name: 'static' }, spec }]);
});
afterAll(async () => {
  await server?.stop();
  rmSync(programs, { recursive: true });
});

let hosts = 10;
const newAddress = () => `192.0.2.${++hosts}/24`;

/** Its disk is first in its boot order, and it runs the agent's real loop when it boots anything else. */
class Machine extends Box {
  readonly mac = newMac();
  env: Record<string, string>;
  reachesAgent = true;
  disks = [disk('/dev/sda', 'DISKSERIAL42')];
  private agent?: ReturnType<typeof simulateAgent>;

  override start(device?: string) {
    super.start(device);
    if (!device || !this.reachesAgent) return;
    const nics = [{ name: 'eth0', mac: this.mac, addresses: [], speed: 1000, switch: 'core-switch-7', port: '' }];
    const system = {
      vendor: 'Maker',
      product: 'Box 9 BOXSERIAL7',
      serial: 'BOXSERIAL7',
      boardSerial: '',
      chassisSerial: '',
      uuid: '',
    };
    const found = inventory({ disks: this.disks, nics, system, firmware: 'uefi', cpuCores: 1 });
    this.agent = simulateAgent(this.env, { inventory: found as never });
  }

  override powerOff() {
    super.powerOff();
    this.agent?.powerOff().catch(() => {});
  }
}

async function add(t: TestContext, name: string, machine: Machine, spec: object = {}) {
  await server.apply([
    hardware(name, { firmware: 'uefi', interfaces: [{ mac: machine.mac, address: newAddress() }], ...spec }),
  ]);
  machine.env = await server.agentEnv(name);
  t.onTestFinished(() => machine.powerOff());
}

async function withRedfish(
  t: TestContext,
  name: string,
  { isOn = false, profile = undefined as Profile, spec = {} } = {},
) {
  const machine = new Machine(isOn);
  const bmc = await redfish(machine, undefined, profile);
  bmc.download = async (url) => ((await fetch(url, { method: 'HEAD' })).ok ? 'copy' : Promise.reject());
  t.onTestFinished(() => bmc.close());
  await add(t, name, machine, { bmc: { address: bmc.address, ...login }, ...spec });
  return { machine, bmc, chassis: bmc.chassis };
}

const start = (name: string, timeout?: string) =>
  server.api('POST', `/hardware/${name}/check`, { confirm: true, timeout });
const current = (name: string) => server.ok('GET', `/hardware/${name}/check`);
const reaches = (t: TestContext, name: string, words: string) =>
  t.expect.poll(async () => (await current(name)).message).toContain(words);

async function ended(t: TestContext, name: string) {
  await t.expect.poll(() => current(name), { interval: 200, timeout: 100_000 }).not.toMatchObject({ state: 'running' });
  return current(name);
}

async function check(t: TestContext, name: string, timeout?: string) {
  t.expect((await start(name, timeout)).text).toContain('running');
  return ended(t, name);
}

const outcomes = ({ results }, steps?: string[]) =>
  Object.fromEntries(
    results.filter(({ step }) => steps?.includes(step) ?? true).map(({ step, result }) => [step, result]),
  );
const resultOf = ({ results }, step: string) => results.find((each) => each.step === step);
const troubles = ({ results }) => results.filter(({ result }) => result !== 'passed');

/** Checks the BMC in a machine's report, and expects the same results. */
async function expectSameFromReplay(t: TestContext, name: string) {
  const report = await server.ok('GET', `/hardware/${name}/check-report`);
  const bmc = new ReplayedBmc(report.exchanges);
  t.onTestFinished(() => bmc.close());
  if (report.machine.driver === 'ipmi') await bmc.installIpmitool(programs);
  else await once(bmc.server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `127.0.0.1:${(bmc.server.address() as AddressInfo).port ?? 9}`;
  const record = { name: `${name}-replay`, mac: newMac(), address: newAddress(), endpoint };
  const replayed = await checkReplay(server.client, report, bmc, record);
  t.expect([...bmc.unanswered]).toEqual([]);
  t.expect(outcomes(replayed, BMC_STEPS)).toEqual(outcomes(report, BMC_STEPS));
  return replayed;
}

// These differ most in how they log in, set a boot device and insert a disc. More would only cost time.
const VENDORS = ['idrac10', 'supermicro', 'openbmc', 'dgxH100'];

test.concurrent.for(VENDORS)('%s passes, is left as it was, and replays', async (vendor, t) => {
  const [name, isOn] = [vendor.toLowerCase(), vendor.length % 2 === 0];
  const { machine, chassis } = await withRedfish(t, name, { isOn, profile: PROFILES[vendor] });
  t.expect(troubles(await check(t, name))).toEqual([]);
  t.expect(machine.boots).toEqual(['network', 'cd', ...(isOn ? [undefined] : [])]);
  t.expect([machine.isOn, chassis.once, chassis.disc]).toEqual([isOn, undefined, undefined]);
  await expectSameFromReplay(t, name);
});

test.concurrent('the command asks first, prints each result, and saves a report with nothing private', async (t) => {
  const { bmc, chassis, machine } = await withRedfish(t, 'payroll-db', { isOn: true });
  bmc.intercept = async (request, answer) => {
    if (request.body.Image)
      return redfishError(
        400,
        'GeneralError',
        `Unable to mount ${request.body.Image} on bmc7.corp.example for ${login.password}`,
      );
    const response = await answer(request);
    return { ...response, body: response.body && { ...response.body, SerialNumber: 'CN7016' } };
  };
  const refused = await server.cli(['hardware', 'check', 'payroll-db']);
  t.expect([refused.code, refused.stderr, chassis.commands]).toEqual([1, expect.stringContaining('--yes'), []]);

  const file = join(server.directory, 'report.json');
  const { code, stdout, stderr } = await server.cli(['hardware', 'check', 'payroll-db', '--yes', '-f', file]);
  t.expect([code, stderr]).toEqual([1, expect.stringContaining('these steps failed: Virtual media')]);
  t.expect(stdout).toMatch(/Netboot +passed.*Virtual media +FAILED.*Why: .*Unable to mount.*Next: .*Clean-up +passed/s);
  const report = readFileSync(file, 'utf8');
  t.expect(report).toMatch(/"product": "Box 9 \*\*\*".*Unable to mount x\w{8} on x\w{8} for \*\*\*/s);
  const { id } = (await server.ok('GET', '/hardware/payroll-db')).metadata;
  const basic = btoa(`${login.username}:${login.password}`);
  for (const text of [
    login.password,
    basic,
    id,
    machine.mac,
    ...'payroll SERIAL CN7016 127. 192.0 corp switch-7'.split(' '),
  ])
    t.expect(report).not.toContain(text);
  t.expect(resultOf(await expectSameFromReplay(t, 'payroll-db'), 'virtual-media').cause).toContain('HTTP 400');

  writeFileSync(file, 'precious');
  t.expect((await server.cli(['hardware', 'check', 'payroll-db', '--last', '-f', file])).stderr).toContain(
    'exists already',
  );
});

test.concurrent.for([
  ['login', 'wrong-password', () => true, () => redfishError(401, 'NoValidSession')],
  ['login', 'hangs-up', () => true, () => Promise.reject()],
  ['boot-device', 'ignores-override', ({ body }) => body.Boot, () => ({ status: 204 })],
  [
    'power',
    'refuses-off',
    ({ body }) => body.ResetType === 'ForceOff',
    () => redfishError(403, 'InsufficientPrivilege'),
  ],
  ['clean-up', 'keeps-disc', ({ path }) => path.includes('Eject'), () => redfishError(400, 'GeneralError')],
] as const)('%s fails for a BMC that is %s, and fails in the replay too', async ([step, name, matches, fault], t) => {
  const { bmc, machine, chassis } = await withRedfish(t, name, { isOn: true });
  bmc.intercept = async (request, answer) => (matches(request) ? fault() : answer(request));
  const found = await check(t, name, step === 'boot-device' ? '1ms' : undefined);
  t.expect(resultOf(found, step)).toMatchObject({
    result: 'failed',
    cause: expect.any(String),
    next: expect.any(String),
  });
  t.expect([found.state, machine.isOn, chassis.once]).toEqual(['failed', true, undefined]);
  await expectSameFromReplay(t, name);
});

test.concurrent('IPMI passes without media, and replays', async (t) => {
  const machine = new Machine();
  const bmc = await ipmi(machine);
  t.onTestFinished(() => bmc.close());
  await add(t, 'ipmi', machine, { bmc: bmc.spec });
  t.expect(outcomes({ results: troubles(await check(t, 'ipmi')) })).toEqual({
    'virtual-media': 'not-supported',
    'iso-boot': 'not-supported',
  });
  t.expect([machine.boots, machine.isOn, bmc.chassis.once]).toEqual([['network'], false, undefined]);
  await expectSameFromReplay(t, 'ipmi');
});

test.concurrent('with no BMC the user restarts the machine, and an agent from before does not count', async (t) => {
  const machine = new Machine();
  await add(t, 'mini', machine);
  machine.start('network');
  await t.expect.poll(async () => (await statusOf(server, 'mini')).agent?.connected).toBe(true);
  await server.ok('POST', '/hardware/mini/check', {});
  await reaches(t, 'mini', 'restart the machine now');
  machine.powerOff();
  machine.disks = [];
  machine.start('network');
  const found = await ended(t, 'mini');
  t.expect(outcomes(found)).toMatchObject({ power: 'not-supported', netboot: 'passed', inventory: 'failed' });
  t.expect(resultOf(found, 'inventory').summary).toContain('no disk');
});

test.concurrent("a failed netboot is explained, and an operator's disc stays in the drive", async (t) => {
  const { machine, chassis } = await withRedfish(t, 'silent');
  machine.reachesAgent = false;
  chassis.disc = { url: 'http://192.0.2.9/firmware.iso', path: 'other' };
  const found = await check(t, 'silent', '1ms');
  t.expect(resultOf(found, 'netboot')).toMatchObject({
    cause: expect.stringContaining('was powered on, and has sent no netboot request'),
    next: expect.stringContaining('Try:'),
  });
  t.expect(outcomes(found)).toMatchObject({ 'virtual-media': 'skipped', inventory: 'skipped', 'clean-up': 'passed' });
  t.expect([machine.isOn, chassis.disc?.path]).toEqual([false, 'other']);
});

test.concurrent('an agent that came by PXE does not count as a boot from the ISO', async (t) => {
  const { machine } = await withRedfish(t, 'fell-back', { spec: { netboot: { virtualMedia: true } } });
  machine.reachesAgent = false;
  await start('fell-back');
  await reaches(t, 'fell-back', 'from the ISO');
  const note =
    "insert into boot_timeline (mac, known, at, stage, outcome, message) values ($1, true, now(), 'script', 'agent', $2)";
  await server.sql(note, [machine.mac, 'told it to start the agent']);
  machine.reachesAgent = true;
  machine.start('network');
  t.expect(resultOf(await ended(t, 'fell-back'), 'iso-boot').cause).toContain('passed over the disc');
});

test.concurrent('with no boot image the check says so, and does not wait', async (t) => {
  await add(t, 'arm', new Machine(), { arch: 'aarch64' });
  t.expect(resultOf(await check(t, 'arm'), 'netboot').next).toContain('ingot os build --arch aarch64');
});

test.concurrent('Ctrl-C ejects the ISO, removes the override and switches the machine on again', async (t) => {
  const { machine, chassis } = await withRedfish(t, 'stopped', {
    isOn: true,
    spec: { netboot: { virtualMedia: true } },
  });
  machine.reachesAgent = false;
  const env = { INGOT_URL: server.url, INGOT_TOKEN: server.token };
  const cli = launch(INGOT, ['hardware', 'check', 'stopped', '--yes'], { env, cwd: server.directory });
  t.onTestFinished(() => void cli.kill());
  await t.expect.poll(() => cli.printed.stderr).toContain('boot the agent from the ISO');
  // As firmware that never got as far as using it.
  chassis.once = 'cd';
  const { code, stdout } = await cli.kill('SIGINT');
  t.expect([code, stdout]).toEqual([1, expect.stringMatching(/the check was stopped.*Clean-up +passed.*Saved/s)]);
  t.expect([machine.isOn, machine.boots.at(-1), chassis.once, chassis.disc]).toEqual([
    true,
    undefined,
    undefined,
    undefined,
  ]);
});

test.concurrent('a machine that is in use or is not ours is refused', async (t) => {
  const { chassis, bmc } = await withRedfish(t, 'taken', { isOn: true, spec: { protected: true } });
  const refusal = async () => (await start('taken')).body.message;
  t.expect(await refusal()).toContain('is protected');
  await server.ok('POST', '/hardware/taken/unprotect', {});
  const viewer = await server.ok('POST', '/tokens', { name: 'onlooker', role: 'viewer' });
  const asViewer = { authorization: `Bearer ${viewer.token}` };
  t.expect((await server.api('POST', '/hardware/taken/check', { confirm: true }, asViewer)).status).toBe(403);
  await server.apply([
    { kind: 'Workflow', metadata: { name: 'busy' }, spec: { template: 'hello', hardware: 'taken' } },
  ]);
  t.expect(await refusal()).toContain('unfinished workflow');
  await server.ok('DELETE', '/workflows/busy');
  await setStatus(server, 'taken', { claim: { id: '0b0e7c0c-6f3a-4f0e-9a55-3c1d2f6f7a10', name: 'web' } });
  t.expect(await refusal()).toContain('belongs to the claim web');
  await server.apply([hardware('twin', { bmc: { address: bmc.address, ...login } }, {}, { phase: 'registered' })]);
  t.expect((await start('twin')).body.message).toContain('this BMC belongs to taken');
  t.expect(chassis.commands).toEqual([]);
});

test.concurrent('nothing else takes a machine during its check, and a new BMC address gets no command', async (t) => {
  const { machine } = await withRedfish(t, 'held');
  const other = await redfish(new Box(true));
  t.onTestFinished(() => other.close());
  machine.reachesAgent = false;
  await start('held');
  await reaches(t, 'held', 'netboot the agent');
  const workflow = { spec: { template: 'hello', hardware: 'held', reinstall: true } };
  for (const [path, body] of [
    ['/workflows', workflow],
    ['/hardware/held/wipe', { confirm: true }],
    ['/hardware/held/check', {}],
  ] as const)
    t.expect((await server.api('POST', path, body)).text).toContain('held is being checked');
  await server.ok('POST', '/hardware/held/set-bmc', { address: other.address });
  t.expect(resultOf(await ended(t, 'held'), 'clean-up').summary).toContain('address has changed');
  t.expect([other.chassis.commands, (await statusOf(server, 'held')).check]).toEqual([[], undefined]);
});

test('a check of a machine in the pool outlives the server, and the machine stays available', async (t) => {
  const { machine } = await withRedfish(t, 'pooled', { spec: { netboot: { enabled: true } } });
  await server.ok('POST', '/hardware/pooled/accept', { wipe: false });
  machine.reachesAgent = false;
  await start('pooled');
  await reaches(t, 'pooled', 'netboot the agent');
  await server.process.kill('SIGKILL');
  await server.restart();
  machine.reachesAgent = true;
  machine.start('network');
  t.expect(troubles(await ended(t, 'pooled'))).toEqual([]);
  t.expect([machine.isOn, (await statusOf(server, 'pooled')).phase]).toEqual([false, 'available']);
});

test.concurrent('a check that waits for its machine holds up no other behind the same power switch', async (t) => {
  const isOn = {};
  const pdu = createServer(async (request, response) => {
    const { operation, hardware: name } = (await json(request)) as Record<string, string>;
    if (operation !== 'status') isOn[name] = operation === 'on';
    response.end(isOn[name] ? 'on' : 'off');
  });
  await once(pdu.listen(0, '127.0.0.1'), 'listening');
  t.onTestFinished(() => void pdu.close().closeAllConnections());
  const bmc = { address: `webhook+http://127.0.0.1:${(pdu.address() as AddressInfo).port}/` };
  for (const name of ['outlet-1', 'outlet-2']) await add(t, name, new Machine(false), { bmc });

  await start('outlet-1');
  await t.expect.poll(async () => outcomes(await current('outlet-1')).power).toBe('passed');
  t.expect(outcomes(await check(t, 'outlet-2', '1s'))).toMatchObject({ power: 'passed', netboot: 'failed' });
  t.expect((await current('outlet-1')).state).toBe('running');
});
