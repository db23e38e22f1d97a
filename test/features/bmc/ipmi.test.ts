import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import type { IpmiOptions } from '../../../src/apps/lab/bmc/ipmi.ts';
import { Ipmi } from '../../../src/features/bmc/drivers/ipmi.ts';
import { TestServer } from '../../support/server.ts';
import { Box, ipmi, login, target, udpSocket } from './support.ts';

const box = new Box();
let bmc: Awaited<ReturnType<typeof ipmi>>;
beforeAll(async () => {
  bmc = await ipmi(box);
});
afterAll(() => bmc.close());

/** Puts a script before the real ipmitool on the PATH that writes down its arguments. */
function recordArguments() {
  const directory = mkdtempSync(join(tmpdir(), 'ingot-ipmitool-'));
  const script = `#!/bin/sh\necho "$*" >>${directory}/calls\nPATH='${process.env.PATH}' exec ipmitool "$@"\n`;
  writeFileSync(join(directory, 'ipmitool'), script, { mode: 0o755 });
  vi.stubEnv('PATH', `${directory}:${process.env.PATH}`);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(directory, { recursive: true });
  });
  return () => readFileSync(join(directory, 'calls'), 'utf8');
}

test('switches the machine, remembers the cipher suite that worked, and puts no password in an argument', async () => {
  const calls = recordArguments();
  const to = target(bmc.spec.address);
  const driver = new Ipmi(to);
  expect(await driver.power()).toBe('off');
  await driver.setPower('on');
  expect(await driver.power()).toBe('on');
  await driver.setPower('soft-off');
  expect(bmc.chassis.commands).toEqual(['on', 'soft-off']);
  expect(to.memory).toEqual({ cipherSuite: 3 });
  expect(calls().match(/-C \d+/g)).toEqual(['-C 17', '-C 3', '-C 3', '-C 3', '-C 3']);
  expect(calls()).not.toContain(login.password);
});

test.each([
  ['uefi', 'raw 0 8 5 160 4 0 0 0'],
  ['bios', 'raw 0 8 5 128 4 0 0 0'],
] as const)('asks for one netboot in %s mode', async (firmware, command) => {
  const calls = recordArguments();
  await new Ipmi(target(bmc.spec.address, { cipherSuite: 3 })).setBoot('network', firmware);
  expect(calls()).toContain(command);
  expect(bmc.chassis.once).toBe('network');
});

test('notices a boot device that was taken and not set', async () => {
  vi.spyOn(bmc.chassis, 'setBoot').mockImplementationOnce(() => {});
  await expect(new Ipmi(target(bmc.spec.address)).setBoot('disk', 'uefi')).rejects.toMatchObject({
    trouble: 'not-applied',
  });
});

test('tells a wrong password, a wrong user, a wrong suite and silence apart', async () => {
  const silent = await udpSocket();
  onTestFinished(() => void silent.close());
  const trouble = (address: string, fields: object) =>
    new Ipmi(target(address, fields)).power().catch((error) => error.trouble);
  expect(await trouble(bmc.spec.address, { password: 'stale' })).toBe('wrong-password');
  expect(await trouble(bmc.spec.address, { username: 'nobody' })).toBe('wrong-password');
  expect(await trouble(bmc.spec.address, { cipherSuite: 17 })).toBe('refused');
  expect(await trouble(`ipmi://127.0.0.1:${silent.address().port}`, { timeoutMs: 6000 })).toBe('unreachable');
});

test('clears a boot device', async () => {
  const driver = new Ipmi(target(bmc.spec.address));
  await driver.setBoot('network', 'uefi');
  await driver.clearBoot();
  expect(bmc.chassis.once).toBeUndefined();
});

async function bmcWith(options: Partial<IpmiOptions>) {
  const simulator = await ipmi(new Box(), options);
  onTestFinished(() => simulator.close());
  return simulator;
}

/** ipmi_sim grants any level. This answers a request for more than an operator's as IPMI 2.0, table 13-15, says. */
async function limitedToOperator({ host, port }: { host: string; port: number }) {
  const [ROLE, STATUS, RAKP_1, OPERATOR, UNAUTHORIZED_ROLE] = [40, 17, 0x12, 3, 0x0a];
  const relay = await udpSocket();
  onTestFinished(() => void relay.close());
  let [client, refuses] = [0, false];
  relay.on('message', (packet, from) => {
    const isRequest = from.address !== host;
    if (isRequest) {
      client = from.port;
      refuses = packet[5] === RAKP_1 && (packet[ROLE] & 0x0f) > OPERATOR;
    } else if (refuses) packet[STATUS] = UNAUTHORIZED_ROLE;
    relay.send(packet, isRequest ? port : client, isRequest ? host : '127.0.0.1');
  });
  return `ipmi://127.0.0.1:${relay.address().port}`;
}

test('logs in as an operator where the BMC allows no more, and remembers that', async () => {
  const { chassis, ...where } = await bmcWith({});
  const address = await limitedToOperator(where);
  const calls = recordArguments();
  const to = target(address, { cipherSuite: 3 });
  const driver = new Ipmi(to);
  await driver.setPower('on');
  await driver.setBoot('network', 'uefi');
  expect(chassis.commands).toEqual(['on', 'boot network']);
  expect(calls().match(/-L ADMINISTRATOR/g)).toHaveLength(1);
  await expect(driver.setPassword('new-Pw-1')).rejects.toThrow('a new password an administrator');

  const named = new Ipmi(target(address, { privilege: 'administrator' }));
  await expect(named.power()).rejects.toMatchObject({
    trouble: 'refused',
    message: expect.stringContaining('privilege level'),
  });
});

test('a Kg key of any bytes reaches ipmitool, and is in no argument', async () => {
  // With a percent sign, a backslash, bytes that are not UTF-8, and a newline at the end.
  const kgKey = '25735cff80c32701222460414243440a';
  const { spec } = await bmcWith({ kgKey });
  const calls = recordArguments();
  const power = (key?: string) => new Ipmi(target(spec.address, { kgKey: key, cipherSuite: 3 })).power();
  expect(await power(`0x${kgKey}00000000`)).toBe('off');
  expect(calls()).not.toMatch(/25735c|ABCD|\\101/);
  for (const wrong of [undefined, 'another'])
    await expect(power(wrong)).rejects.toMatchObject({ trouble: 'refused', message: expect.stringContaining('kgKey') });
});

test('a Kg key is stored sealed, is never shown, and stays when a file leaves it out', async () => {
  const key = 'marker-Kg-key-71';
  const hex = Buffer.from(key).toString('hex');
  const { spec } = await bmcWith({ kgKey: hex });
  const server = await TestServer.start();
  onTestFinished(() => server.stop());
  const file = (more: string) => `apiVersion: ingot/v1
kind: Hardware
metadata: {name: keyed}
spec:
  interfaces: [{mac: "52:54:00:00:00:01"}]
  bmc: {address: "${spec.address}", username: ${spec.username}, password: ${spec.password}${more}}`;
  const result = async () => (await server.ok('POST', '/hardware/keyed/check-bmc', {})).result;
  const shown: unknown[] = [];
  for (const [more, expected] of [
    ['', 'refused'],
    [`, kgKey: ${key}`, 'ok'],
    [', kgKey: wrong', 'refused'],
    [`, kgKey: 0x${hex}`, 'ok'],
    ['', 'ok'],
  ]) {
    shown.push(await server.apply(file(more)));
    expect([more, await result()]).toEqual([more, expected]);
  }
  const refused = await server.api('POST', '/apply', file(`, kgKey: 0x00${hex}`));
  expect(refused.text).toContain('the byte 00 only at its end');
  const record = await server.ok('GET', '/hardware/keyed');
  expect(record.spec.bmc.kgKey).toBe(record.spec.bmc.password);
  shown.push(refused.text, record, await server.ok('GET', '/export'));
  for (const table of ['hardware', 'applied', 'audit', 'events', 'power'])
    shown.push(await server.sql(`table ${table}`));
  expect(JSON.stringify(shown)).not.toMatch(new RegExp(`${key}|${hex}`));
});
