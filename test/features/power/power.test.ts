import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import type { Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { redfishError } from '../../../src/apps/lab/bmc/redfish.ts';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { Box, certificate, ipmi, login, redfish, udpSocket } from '../bmc/support.ts';
import { addNode, QUICK } from '../lifecycle/site.ts';
import { eventsOf, hardware, installed, statusOf } from '../lifecycle/support.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: [...QUICK, '--log-level', 'debug'] });
});
afterAll(() => server.stop());

async function node({ onTestFinished }: TestContext, name: string, spec?: object, status?: object) {
  const added = await addNode(server, name, spec, status);
  onTestFinished(() => added.close());
  return added;
}

const create = (name: string, template = 'hello', reinstall?: true) =>
  server.ok('POST', '/workflows', { metadata: { name }, spec: { template, hardware: name, reinstall } });
const workflow = async (name: string) => (await server.ok('GET', `/workflows/${name}`)).status;
const check = (name: string, body = {}) => server.ok('POST', `/hardware/${name}/check-bmc`, body);

async function power({ expect }: TestContext, name: string, operation: string, via = server) {
  const { id } = await via.ok('POST', `/hardware/${name}/power`, { operation });
  const find = async () =>
    (await server.ok('GET', `/hardware/${name}/power`)).items.find((each: { id: string }) => each.id === id);
  await expect.poll(find).not.toMatchObject({ state: 'pending' });
  return find();
}

describe.concurrent('a workflow on a machine with a BMC', () => {
  test.for([
    ['off', ['boot network', 'on']],
    ['on', ['boot network', 'off', 'on']],
  ] as const)('netboots it once when it is %s', async ([state, commands], t) => {
    const machine = await node(t, `was-${state}`, { firmware: state === 'on' ? 'bios' : 'uefi' });
    machine.isOn = state === 'on';
    await create(machine.name, 'hello', state === 'on' || undefined);
    await t.expect.poll(() => workflow(machine.name)).toMatchObject({ state: 'success' });
    t.expect(machine.commands).toEqual(commands);
    t.expect(machine.bmc.mode).toBe(state === 'on' ? 'Legacy' : 'UEFI');
  });

  test('resets no machine that would not netboot anyway', async (t) => {
    const machine = await node(t, 'no-netboot', { netboot: { enabled: false } });
    await create('no-netboot');
    await t.expect.poll(async () => (await workflow('no-netboot')).workers.default.powered).toBeDefined();
    t.expect(machine.commands).toEqual([]);
  });

  test('uses an idle agent, and resets nothing', async (t) => {
    const machine = await node(t, 'idle');
    machine.startAgent();
    await t.expect.poll(() => statusOf(server, 'idle')).toMatchObject({ agent: { connected: true } });
    await create('idle');
    await t.expect.poll(() => workflow('idle')).toMatchObject({ state: 'success' });
    t.expect(machine.commands).toEqual([]);
  });

  test('gives no action to an agent that a slow reset is about to cut off', async (t) => {
    const machine = await node(t, 'slow');
    const reset = new EventEmitter();
    const reached = once(reset, 'reached');
    machine.isOn = true;
    machine.bmc.intercept = async (request, answer) => {
      if (request.body.ResetType === 'ForceOff') await Promise.all([once(reset, 'open'), reset.emit('reached')]);
      return answer(request);
    };
    await create('slow', 'hello', true);
    await reached;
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
    machine.bmc.intercept = (request, answer) => answer(request);
    reset.emit('open');
    await t.expect.poll(() => workflow('slow')).toMatchObject({ state: 'success' });
    t.expect(machine.ran).toEqual(['noop 1']);
  });

  test('fails, naming the field, and sends no reset when the override does not hold', async (t) => {
    const machine = await node(t, 'unresponsive');
    machine.isOn = true;
    machine.bmc.intercept = async (request, answer) =>
      request.method === 'PATCH' ? { status: 200, body: {} } : answer(request);
    await create('unresponsive', 'hello', true);
    await t.expect.poll(() => workflow('unresponsive')).toMatchObject({ state: 'failed', reason: 'power-failed' });
    t.expect((await workflow('unresponsive')).message).toContain('BootSourceOverrideTarget Pxe, but still shows None');
    t.expect(machine.commands).toEqual([]);
  });

  test('switches it off first where the BMC takes no override during POST', async (t) => {
    const machine = await node(t, 'posting');
    machine.isOn = true;
    machine.bmc.intercept = async (request, answer) =>
      request.method === 'PATCH' && machine.isOn
        ? redfishError(400, 'UnableToModifyDuringSystemPOST')
        : answer(request);
    await create('posting', 'hello', true);
    await t.expect.poll(() => workflow('posting')).toMatchObject({ state: 'success' });
    t.expect(machine.commands).toEqual(['off', 'boot network', 'on']);
  });

  test('gives the power back to a machine whose workflow is cancelled in the middle of the cycle', async (t) => {
    const machine = await node(t, 'mistake');
    machine.isOn = true;
    machine.netboots = false;
    machine.bmc.intercept = async (request, answer) => {
      if (request.body.ResetType === 'ForceOff') await server.ok('POST', '/workflows/mistake/cancel');
      return answer(request);
    };
    await create('mistake', 'hello', true);
    await t.expect.poll(() => machine.commands).toEqual(['boot network', 'off', 'on']);
  });

  test('jumps into the new kernel only on an acknowledgement, and leaves no deadline that could reset it', async (t) => {
    const machine = await node(t, 'jumper');
    const seen: string[] = [];
    machine.onKexec = () => seen.push('jumped');
    machine.wrap = (dial) => (address, receive) => {
      const stream = dial(address, (message) => {
        if (message.stored) seen.push(seen.length === 0 ? 'lost' : 'acknowledged');
        if (message.stored && seen.length === 1) stream.close('cut');
        else receive(message);
      });
      return stream;
    };
    await server.apply([template('jump', [{ name: 'jump', uses: 'kexec' }])]);
    await create('jumper', 'jump');
    await t.expect.poll(() => seen).toContain('jumped');
    t.expect([seen, (await workflow('jumper')).state]).toEqual([['lost', 'acknowledged', 'jumped'], 'success']);
    const { id } = (await server.ok('GET', '/hardware/jumper')).metadata;
    t.expect(await server.sql('select from assignments where hardware_id = $1', [id])).toEqual([]);
    // Requests go in order, so any that the workflow had left behind would come first.
    await power(t, 'jumper', 'on');
    t.expect(machine.commands).toEqual(['boot network', 'on']);
  });

  test('calls no BMC for a template that is broken, before or after rendering, and names the line', async (t) => {
    const machine = await node(t, 'spared');
    let calls = 0;
    machine.bmc.server.on('request', () => calls++);
    const text = `apiVersion: ingot/v1
kind: Template
metadata: {name: broken}
spec:
  parameters:
    packages: {default: "[curl"}
  tasks:
    - name: main
      actions:
        - name: first
          uses: noop
  cloudInit:
    userData: |
      #cloud-config
      packages: {{params.packages}}
`;
    const misindented = await server.api('POST', '/templates', text.replace('  uses: noop', '   uses: noop'));
    t.expect(misindented).toMatchObject({ status: 400, body: { problems: [{ line: 11 }] } });
    await server.ok('POST', '/templates', text);
    const rendered = await server.api('POST', '/workflows', { spec: { template: 'broken', hardware: 'spared' } });
    t.expect(rendered).toMatchObject({
      status: 400,
      body: { problems: [{ line: 13, field: 'spec.cloudInit.userData' }] },
    });
    t.expect([(await server.ok('GET', '/workflows?hardware=spared')).items, calls]).toEqual([[], 0]);
  });

  test('is stored once and answered, as its machine is, while the BMC hangs and the client asks twice', async (t) => {
    const bmc = await redfish();
    t.onTestFinished(() => bmc.close());
    bmc.intercept = () => new Promise(() => {});
    const machine = hardware('hung', { bmc: { address: bmc.address, ...login } });
    for (const [path, body] of [
      ['/hardware', machine],
      ['/workflows', { spec: { template: 'hello', hardware: 'hung' } }],
    ] as const) {
      const send = () => server.api('POST', path, body, { 'idempotency-key': path });
      const [first, second] = [await send(), await send()];
      t.expect([first.status, second.status, second.body.metadata.id]).toEqual([201, 201, first.body.metadata.id]);
    }
    t.expect((await server.ok('GET', '/workflows?hardware=hung')).items).toHaveLength(1);
  });

  test('arms the netboot before a reboot into the agent, and runs power as an action', async (t) => {
    const machine = await node(t, 'steps');
    const uses = ['reboot', 'noop', { state: 'cycle' }, 'noop', 'power-off', 'noop', { state: 'soft-off' }];
    const actions = uses.map((each, at) => ({
      name: `a${at}`,
      ...(typeof each === 'string' ? { uses: each } : { uses: 'power', with: each }),
    }));
    await server.apply([template('steps', actions)]);
    await create('steps', 'steps');
    await t.expect
      .poll(async () => [(await workflow('steps')).state, machine.ran.join(), machine.commands.join()])
      .toEqual([
        'success',
        'noop 2,noop 3,noop 4',
        'boot network,on,boot network,boot network,off,on,boot network,on,soft-off',
      ]);

    await server.apply([hardware('plain')]);
    await t.expect(create('plain', 'steps')).rejects.toThrow('plain has no BMC');
    t.expect((await create('plain')).status.message).toContain('power it on, or restart it');
  });
});

describe.concurrent("an operator's request", () => {
  test('goes through ipmi_sim from the CLI, and a repeat with its key resets nothing', async ({
    expect,
    onTestFinished,
  }) => {
    const bmc = await ipmi(new Box(true));
    onTestFinished(() => bmc.close());
    await server.apply([hardware('ipmi', { bmc: bmc.spec })]);
    for (const _ of [1, 2]) {
      const cycled = await server.cli([
        'hardware',
        'power',
        'cycle',
        'ipmi',
        '--boot',
        'network',
        '--idempotency-key',
        'k',
      ]);
      expect(cycled).toMatchObject({
        code: 0,
        stdout: expect.stringContaining('power-cycled, to boot from network once'),
      });
    }
    expect(bmc.chassis.commands).toEqual(['boot network', 'off', 'on']);
    expect((await server.cli(['hardware', 'power', 'status', 'ipmi'])).stdout).toMatch(/ipmi +on/);
    expect((await statusOf(server, 'ipmi')).power).toMatchObject({ state: 'on', cipherSuite: 3 });
  });

  test('never takes an unknown state for off', async (t) => {
    const machine = await node(t, 'vague');
    machine.bmc.intercept = async (request, answer) => {
      const response = await answer(request);
      return { ...response, body: { ...response.body, PowerState: 'Paused' } };
    };
    t.expect(await power(t, 'vague', 'off')).toMatchObject({
      state: 'failed',
      message: t.expect.stringContaining('unknown'),
    });
  });

  test('does not reset a protected machine, but switches it on', async (t) => {
    await node(t, 'guarded', { protected: true }, { installed });
    await t.expect(power(t, 'guarded', 'cycle')).rejects.toThrow('guarded is protected');
    t.expect(await power(t, 'guarded', 'on')).toMatchObject({ state: 'done' });
  });

  test('stops short of locking the account, and goes on once the password is right', async (t) => {
    const machine = await node(t, 'rotated');
    machine.bmc.login.password = 'the-new-one';
    for (const _ of [1, 2]) t.expect((await power(t, 'rotated', 'on')).state).toBe('failed');
    t.expect((await check('rotated')).result).toBe('wrong-password');
    t.expect(machine.bmc.badLogins).toBe(2);
    await server.cli(['hardware', 'set-bmc', 'rotated', '--password-file', '-'], { input: '\ufeffthe-new-one\r\n' });
    t.expect((await power(t, 'rotated', 'on')).state).toBe('done');
  });

  test('shows the password nowhere, though the BMC quotes it', async (t) => {
    const machine = await node(t, 'chatty');
    const encoded = Buffer.from(`admin:${login.password}`).toString('base64');
    machine.bmc.intercept = async () => redfishError(400, 'Odd', `${login.password} in ${encoded}`);
    const failed = await power(t, 'chatty', 'on');
    t.expect(failed.message).toContain('*** in ***');
    const shown = await Promise.all(['/hardware', '/events?limit=1000'].map((path) => server.ok('GET', path)));
    t.expect(JSON.stringify([shown, server.process.printed])).not.toMatch(new RegExp(`${login.password}|${encoded}`));
  });

  test('reaches the new BMC after a change of board, which keeps id and installation', async (t) => {
    const [old, next] = [await node(t, 'board', {}, { installed }), await redfish()];
    t.onTestFinished(() => next.close());
    const { metadata } = await server.ok('GET', '/hardware/board');
    await server.apply([hardware('board', { bmc: { address: next.address, username: 'admin' } })]);
    await power(t, 'board', 'on');
    t.expect([old.commands, next.chassis.commands]).toEqual([[], ['on']]);
    t.expect(await eventsOf(server, 'board')).toEqual(['created', 'updated', 'powered-on']);
    t.expect((await server.ok('GET', '/workflows?hardware=board')).items).toEqual([]);
    t.expect(await server.ok('GET', '/hardware/board')).toMatchObject({
      metadata: { id: metadata.id },
      status: { installed },
    });
  });

  test('is one at a time for a PDU across two replicas, and waits for no other BMC', async (t) => {
    const stuck = await node(t, 'stuck');
    stuck.bmc.intercept = () => new Promise(() => {});
    await server.ok('POST', '/hardware/stuck/power', { operation: 'on' });

    const outlets = new Map<string, string>();
    let [active, most] = [0, 0];
    const pdu = createServer(async (request, response) => {
      most = Math.max(most, ++active);
      const { operation, hardware } = (await json(request)) as Record<string, string>;
      await new Promise((done) => setTimeout(done, 10));
      if (operation !== 'status' && request.headers.authorization === 'Bearer token') outlets.set(hardware, operation);
      active--;
      response.end(JSON.stringify({ power: outlets.get(hardware) ?? 'off' }));
    });
    await once(pdu.listen(0, '127.0.0.1'), 'listening');
    const copy = await TestServer.start({ databaseUrl: server.databaseUrl, args: QUICK });
    t.onTestFinished(() => copy.stop().finally(() => pdu.close()));
    const names = ['o1', 'o2', 'o3', 'o4', 'o5', 'o6'];
    const address = `webhook+http://127.0.0.1:${(pdu.address() as AddressInfo).port}/outlets`;
    await server.apply(names.map((name) => hardware(name, { bmc: { address, password: 'token' } })));
    const ended = await Promise.all(names.map((name, at) => power(t, name, 'on', at % 2 ? copy : server)));
    t.expect([ended.map(({ state }) => state), most]).toEqual([names.map(() => 'done'), 1]);
  });

  test('wakes a machine on the LAN, and says that it cannot switch it off', async (t) => {
    const socket = await udpSocket();
    t.onTestFinished(() => void socket.close());
    const spec = {
      interfaces: [{ mac: '52:54:00:aa:bb:cc' }],
      bmc: { address: `wol://127.0.0.1:${socket.address().port}` },
    };
    await server.apply([hardware('sleeper', spec)]);
    const [[packet]] = await Promise.all([once(socket, 'message'), power(t, 'sleeper', 'on')]);
    t.expect(packet.toString('hex')).toBe(`ffffffffffff${'525400aabbcc'.repeat(16)}`);
    t.expect((await power(t, 'sleeper', 'off')).message).toContain('can only switch a machine on');
  });

  test('check-bmc tells the kinds of trouble apart, and changes no power', async ({ expect, onTestFinished }) => {
    const [good, renewed, dead] = [await redfish(), await redfish(new Box(), certificate()), await redfish()];
    const stale = await redfish();
    onTestFinished(() => void [good, renewed, dead, stale].map((each) => each.close()));
    dead.intercept = () => Promise.reject();
    const bmcs = {
      'c-cert': { address: renewed.address },
      'c-dead': { address: dead.address },
      'c-elsewhere': { address: 'ipmi://bmc.invalid' },
      'c-good': { address: good.address },
      'c-stale': { address: stale.address, username: 'other' },
    };
    await server.apply(
      Object.entries(bmcs).map(([name, bmc]) => hardware(name, { bmc: { ...login, ...bmc } }, { check: 'yes' })),
    );
    expect((await check('c-cert')).result).toBe('ok');
    (renewed.server as Server).setSecureContext(certificate());

    const { code, stdout } = await server.cli(['hardware', 'check-bmc', '-l', 'check=yes', '-o', 'json']);
    const results = JSON.parse(stdout).items.map(({ result }: { result: string }) => result);
    expect([code, results]).toEqual([1, ['certificate', 'unreachable', 'refused', 'ok', 'wrong-password']]);
    expect((await check('c-cert', { trustCertificate: true })).result).toBe('ok');
    expect([good.chassis.commands, renewed.chassis.commands]).toEqual([[], []]);
  });
});

test('a request that another replica ends while the BMC is read cuts no power and blocks no work', async (t) => {
  const machine = await node(t, 'overtaken');
  machine.isOn = true;
  machine.bmc.intercept = async (request, answer) => {
    await server.sql(`with ended as (
      update power_requests set state = 'failed', holds = false
      where request->>'operation' = 'off' and hardware_id = (select id from hardware where name = 'overtaken')
      returning hardware_id)
      update hardware set switching_off = false where id in (select hardware_id from ended)`);
    return answer(request);
  };
  t.expect(await power(t, 'overtaken', 'off')).toMatchObject({ state: 'failed' });
  t.expect(await power(t, 'overtaken', 'on')).toMatchObject({ state: 'done', message: 'on already' });
  t.expect(machine.commands).toEqual([]);
  t.expect(await server.sql("select blockers from hardware where name = 'overtaken'")).toEqual([{ blockers: [] }]);
});
