import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Ipmi } from '../../../src/features/bmc/drivers/ipmi.ts';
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
