import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { lapseConfirmation } from '../../support/workflows.ts';
import { Box, ipmi, login } from '../bmc/support.ts';
import { addNode, QUICK } from '../lifecycle/site.ts';
import { eventsOf, hardware, installed, inventory, newMac, setStatus, statusOf } from '../lifecycle/support.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: [...QUICK, '--power-recheck', '1s'] });
});
afterAll(() => server.stop());

/** A machine that is on, and not in the agent. */
async function running({ onTestFinished }: TestContext, name: string, spec?: object, status?: object) {
  const node = await addNode(server, name, spec, status);
  node.isOn = true;
  onTestFinished(() => node.close());
  return node;
}

const workflowFor = (name: string, spec: object = {}) => ({
  apiVersion: 'ingot/v1',
  kind: 'Workflow',
  metadata: { name, labels: { job: name } },
  spec: { template: 'hello', hardware: name, ...spec },
});
const workflow = async (name: string) => (await server.ok('GET', `/workflows/${name}`)).status;
const succeeds = ({ expect }: TestContext, name: string) =>
  expect.poll(() => workflow(name)).toMatchObject({ state: 'success' });
const apply = (document: object, ...flags: string[]) =>
  server.cli(['apply', '-f', '-', ...flags], { input: JSON.stringify(document) });

async function waits({ expect }: TestContext, { name, commands }: { name: string; commands: string[] }) {
  const before = commands.length;
  await expect.poll(async () => commands.length > before || (await workflow(name)).awaitingConfirmation).toBeTruthy();
  expect(commands.slice(before)).toEqual([]);
}

describe.concurrent('a workflow for a machine that is running', () => {
  test('names the command when it is a rescue, and when it is applied again', async (t) => {
    await running(t, 'hung');
    await server.ok('PATCH', '/defaults', { sshKeys: ['ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA test'] });
    const rescue = server.launchCli(['hardware', 'rescue', 'hung']);
    await t.expect
      .poll(() => rescue.printed.stderr)
      .toMatch(/waiting for confirmation.*ingot workflow confirm rescue-hung/);
    await rescue.kill();

    const machine = await running(t, 'twice');
    await server.apply([workflowFor('twice')]);
    await waits(t, machine);
    t.expect((await apply(workflowFor('twice'), '--yes')).stderr).toContain('ingot workflow confirm twice');
  });

  test('leaves it alone, says so everywhere, and goes on once it is confirmed', async (t) => {
    const machine = await running(t, 'db');
    const preview = await apply(workflowFor('db'), '--dry-run');
    await server.apply([workflowFor('db')]);
    await waits(t, machine);
    t.expect(preview.stderr).toMatch(/if db is on, this workflow will wait.*ingot workflow confirm db/);
    t.expect(await workflow('db')).toMatchObject({
      state: 'pending',
      message: t.expect.stringMatching(/^waiting for confirmation: db is on.*ingot workflow confirm db$/),
      awaitingConfirmation: { hardware: ['db'] },
    });
    t.expect(await server.ok('GET', '/hardware/db/explain')).toMatchObject({
      summary: t.expect.stringContaining('waits for confirmation'),
      causes: [{ remedy: t.expect.stringContaining('ingot workflow confirm db') }],
    });

    t.expect(await server.cli(['workflow', 'confirm', '-l', 'job=db'])).toMatchObject({ code: 0 });
    await succeeds(t, 'db');
    t.expect(machine.commands).toEqual(['boot network', 'off', 'on']);
    t.expect((await workflow('db')).confirmed.by).toMatch(/^admin/);
    const { items } = await server.ok('GET', '/audit?kind=Workflow&name=db');
    t.expect(items[0].path).toMatch(/\/confirm$/);
  });

  test('neither netboots it nor gives it an action when it restarts by itself', async (t) => {
    const machine = await running(t, 'reboots');
    await server.apply([workflowFor('reboots')]);
    await waits(t, machine);
    const armed = 'select boots_agent from assignments join hardware on id = hardware_id where name = $1';
    t.expect(await server.sql(armed, ['reboots'])).toEqual([{ boots_agent: false }]);
    // A stream's messages are handled in order, so a second welcome comes after the answer to its request for work.
    let welcomes = 0;
    machine.wrap = (dial) => (address, receive) => {
      const stream = dial(address, (message) => {
        if (message.welcome && ++welcomes === 1) stream.send({ heartbeat: true, ready: true });
        receive(message);
      });
      return stream;
    };
    machine.startAgent();
    await t.expect.poll(() => welcomes).toBeGreaterThan(1);
    t.expect((await workflow('reboots')).state).toBe('pending');
    await server.ok('POST', '/workflows/reboots/confirm');
    await succeeds(t, 'reboots');
    t.expect(machine.commands).toEqual([]);
  });

  test('ends at its deadline, and a retry needs a confirmation of its own', async (t) => {
    const machine = await running(t, 'late');
    await server.apply([workflowFor('late')]);
    await waits(t, machine);
    const { awaitingConfirmation, startBy } = await workflow('late');
    t.expect(awaitingConfirmation.until).toBe(startBy);
    await lapseConfirmation(server, 'late');
    await t.expect.poll(() => workflow('late')).toMatchObject({ state: 'timeout', reason: 'unconfirmed' });
    t.expect(await workflow('late')).not.toHaveProperty('awaitingConfirmation');
    await t.expect(server.ok('POST', '/workflows/late/confirm')).rejects.toThrow('ingot workflow retry late --yes');
    t.expect(machine.commands).toEqual([]);
  });

  test('keeps no confirmation from an earlier try', async (t) => {
    const machine = await running(t, 'again');
    machine.netboots = false;
    await server.apply([workflowFor('again', { reinstall: true })]);
    await t.expect.poll(async () => (await workflow('again')).workers.default.powered).toBeDefined();
    await server.ok('POST', '/workflows/again/cancel');
    await server.ok('POST', '/workflows/again/retry', {});
    await waits(t, machine);
    await server.ok('POST', '/workflows/again/cancel');
    machine.netboots = true;
    await server.ok('POST', '/workflows/again/retry', { reinstall: true });
    await succeeds(t, 'again');
  });

  test('is confirmed by apply --yes, which says what it will cycle', async (t) => {
    await running(t, 'sure');
    t.expect((await apply(workflowFor('sure'), '--yes')).stderr).toContain('if sure is on, it will be power-cycled');
    await succeeds(t, 'sure');
  });

  test('waits at a power action, also behind a PDU', async (t) => {
    const machine = { name: 'outlet', commands: [] as string[] };
    const pdu = createServer(async (request, response) => {
      const { operation } = (await json(request)) as { operation: string };
      if (operation !== 'status') machine.commands.push(operation);
      response.end(JSON.stringify({ power: machine.commands.at(-1) ?? 'on' }));
    });
    await once(pdu.listen(0, '127.0.0.1'), 'listening');
    t.onTestFinished(() => void pdu.close().closeAllConnections());
    await server.apply([
      hardware('outlet', { bmc: { address: `webhook+http://127.0.0.1:${(pdu.address() as AddressInfo).port}/` } }),
      template('stop', [{ name: 'stop', uses: 'power', with: { state: 'off' } }]),
      workflowFor('outlet', { template: 'stop' }),
    ]);
    await waits(t, machine);
    await server.ok('POST', '/workflows/outlet/confirm');
    await succeeds(t, 'outlet');
    t.expect(machine.commands).toEqual(['off']);
  });

  test('needs no confirmation for one that is wiped and available', async (t) => {
    const machine = await running(t, 'clean', { power: 'on' });
    await server.ok('POST', '/hardware/clean/accept', { confirm: true });
    await t.expect.poll(() => statusOf(server, 'clean')).toMatchObject({ phase: 'available' });
    await server.ok('POST', '/hardware/clean/cordon');
    machine.powerOff();
    machine.isOn = true;
    await t.expect.poll(async () => (await statusOf(server, 'clean')).agent?.connected).toBeFalsy();
    t.expect((await server.apply([workflowFor('clean')])).warnings).toEqual([]);
    await succeeds(t, 'clean');
  });

  test("needs none for a claim's clean member, but does once a claim with no template has had it", async (t) => {
    const [member, lent] = [await running(t, 'member', { power: 'on' }), await running(t, 'lent', { power: 'on' })];
    for (const machine of [member, lent]) {
      const { name } = machine;
      await server.ok('POST', `/hardware/${name}/accept`, { confirm: true, labels: { pool: name } });
      await t.expect.poll(() => statusOf(server, name)).toMatchObject({ phase: 'available' });
      machine.powerOff();
      machine.isOn = true;
      await t.expect.poll(async () => (await statusOf(server, name)).agent?.connected).toBeFalsy();
    }
    const claim = (pool: string, template?: string) =>
      server.ok('POST', '/claims', { metadata: { name: pool }, spec: { selector: { pool }, template } });
    await claim('member', 'hello');
    await t.expect.poll(() => member.ran.at(-1)).toMatch(/^noop/);
    await claim('lent');
    await server.apply([workflowFor('lent')]);
    await waits(t, lent);
  });

  test("waits when it comes from Tinkerbell's files", async (t) => {
    const bmc = await ipmi(new Box(true));
    t.onTestFinished(() => bmc.close());
    const mac = newMac();
    const resource = (apiVersion: string, kind: string, spec: object) => ({
      apiVersion,
      kind,
      metadata: { name: 'tink' },
      spec,
    });
    const tinkerbell = 'tinkerbell.org/v1alpha1';
    const action = { name: 'install', image: 'registry.example/install', timeout: 60 };
    const tasks = [{ name: 'os', worker: '{{.device_1}}', actions: [action] }];
    await server.apply([
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'tink' }, stringData: login },
      resource('bmc.tinkerbell.org/v1alpha1', 'Machine', {
        connection: {
          host: bmc.host,
          port: bmc.port,
          authSecretRef: { name: 'tink' },
        },
      }),
      resource(tinkerbell, 'Hardware', {
        bmcRef: { kind: 'Machine', name: 'tink' },
        interfaces: [{ dhcp: { mac }, netboot: { allowPXE: true, allowWorkflow: true } }],
      }),
      resource(tinkerbell, 'Template', {
        data: JSON.stringify({ version: '0.1', name: 'tink', global_timeout: 600, tasks }),
      }),
      resource(tinkerbell, 'Workflow', { templateRef: 'tink', hardwareRef: 'tink', hardwareMap: { device_1: mac } }),
    ]);
    await waits(t, { name: 'tink', commands: bmc.chassis.commands });
    t.expect((await workflow('tink')).message).toContain('ingot workflow confirm tink');
  });
});

describe.concurrent('the reconciler', () => {
  const isLeftOn = async (t: TestContext, { name, commands }: { name: string; commands: string[] }) => {
    const failure = async () => (await statusOf(server, name)).power?.failure;
    await t.expect.poll(async () => commands.length > 0 || (await failure())).toBeTruthy();
    t.expect(commands).toEqual([]);
    t.expect(await failure()).toContain(`ingot hardware power off ${name}`);
  };

  test('leaves on a machine that was accepted unwiped, until it is told to switch it off', async (t) => {
    const machine = await running(t, 'unwiped');
    await server.ok('POST', '/hardware/unwiped/accept', { wipe: false });
    await isLeftOn(t, machine);
    t.expect(await server.cli(['hardware', 'power', 'off', 'unwiped'])).toMatchObject({ code: 0 });
    t.expect(machine.commands).toEqual(['off']);
    t.expect((await statusOf(server, 'unwiped')).power).not.toHaveProperty('failure');
  });

  test("lets no Network's rule accept a machine that has left the agent and could be restarted", async (t) => {
    const machine = await running(t, 'found');
    const discovery = { enabled: true, rules: [{ accept: true }] };
    const spec = { cidr: '192.0.2.0/24', interface: 'absent0', dhcp: { mode: 'external' }, discovery };
    await server.apply([{ kind: 'Network', metadata: { name: 'new' }, spec }]);
    await setStatus(server, 'found', { standing: 'discovered', discovery: { network: 'new' }, inventory: inventory() });
    await t.expect.poll(() => eventsOf(server, 'found')).toContain('inventoried');
    t.expect(await eventsOf(server, 'found')).toContain('not-accepted');
    t.expect([(await statusOf(server, 'found')).phase, machine.commands]).toEqual(['discovered', []]);
  });

  test('leaves on an installed machine whose file says power: off', async (t) => {
    const machine = await running(t, 'by-file', {}, { installed });
    await server.ok('POST', '/hardware/by-file/accept', { wipe: false });
    const { spec } = await server.ok('GET', '/hardware/by-file');
    await server.apply([hardware('by-file', { ...spec, power: 'off' })]);
    await isLeftOn(t, machine);
    await server.ok('POST', '/hardware/by-file/power', { operation: 'auto' });
    await t.expect.poll(async () => (await statusOf(server, 'by-file')).power.failure).toBeUndefined();
  });
});
