import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { Ipmi } from '../../../src/features/bmc/drivers/ipmi.ts';
import { findLan, type SendIpmi, setUser } from '../../../worker-agent/src/bmc.ts';
import { ipmi, login, target } from './support.ts';

// The requests are those that the agent sends in-band; here they reach ipmi_sim over the LAN.
test("finds the BMC's address, and makes a user in a free slot that can log in, once", async () => {
  const bmc = await ipmi();
  onTestFinished(() => bmc.close());
  const flags = ['-I', 'lanplus', '-H', bmc.host, '-p', String(bmc.port), '-C', '3', '-U', login.username, '-E'];
  const env = { ...process.env, IPMITOOL_PASSWORD: login.password };
  const send: SendIpmi = (...request) =>
    promisify(execFile)('ipmitool', [...flags, 'raw', ...request.map(String)], { env }).then(
      ({ stdout }) => [...Buffer.from(stdout.replace(/\s/g, ''), 'hex')],
      () => undefined,
    );
  expect(await findLan(send)).toEqual({ channel: 1, address: bmc.host, mac: '52:54:00:ff:ff:02' });
  expect([await setUser(send, 1, 'ingot', 'first'), await setUser(send, 1, 'ingot', 'Xk4-mq7Rt2bWn9pZ')]).toEqual([
    3, 3,
  ]);
  const as = (password: string) => new Ipmi(target(bmc.spec.address, { username: 'ingot', password })).power();
  expect(await as('Xk4-mq7Rt2bWn9pZ')).toBe('off');
  await expect(as('first')).rejects.toMatchObject({ trouble: 'wrong-password' });
});
