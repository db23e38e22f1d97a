import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BmcCheck } from '../../contract/schema/bmc.ts';
import type { HardwareRow } from '../hardware/index.ts';
import type { BmcSession, Bmcs, SessionOptions } from './bmcs.ts';
import { BmcError, type Driver } from './driver.ts';
import { bmcUserOf } from './identity.ts';

/** Logs in and reads the power state, once, and then does `more`. It changes no power. */
export async function checkBmc(
  bmcs: Bmcs,
  machine: HardwareRow,
  options: SessionOptions,
  more?: (driver: Driver) => Promise<void>,
): Promise<BmcCheck> {
  const work = async ({ read, driver }: BmcSession): Promise<void> => {
    await read();
    await bmcs.assertOwn(bmcUserOf(machine));
    await more?.(driver);
  };
  const known = { name: machine.name, address: machine.spec.bmc?.address, power: 'unknown' } as const;
  if (!known.address) return { ...known, result: 'no-bmc' };
  for (
    const deadline = performance.now() + 2 * bmcs.settings.timeoutMs;
    performance.now() < deadline;
    await sleep(100)
  ) {
    const visited = await bmcs.visit(machine, work, options);
    if (visited?.error) return { ...known, result: visited.error.trouble, message: visited.error.message };
    if (visited) return { ...known, result: 'ok', power: visited.state ?? 'unknown' };
  }
  return { ...known, result: 'busy', message: 'other calls to this BMC did not end in time' };
}

/** 16 characters of all four classes, with no two alike in a row, as the strictest BMCs want. */
export function newBmcPassword(): string {
  const classes = ['ABCDEFGHJKLMNPQRSTUVWXYZ', 'abcdefghijkmnopqrstuvwxyz', '23456789'];
  const pick = (from = ''): string => from.charAt(randomInt(from.length));
  return Array.from({ length: 16 }, (_, at) => (at === 8 ? '-' : pick(classes[at % 3]))).join('');
}

/** After these the BMC may have the new password all the same: from an earlier try, or with its answer lost. */
const UNSURE: BmcCheck['result'][] = ['ok', 'wrong-password', 'unreachable', 'busy'];

/** `ok` only once it has logged in with the new password. A change that was cut short can simply be asked for again. */
export async function setBmcPassword(bmcs: Bmcs, machine: HardwareRow, password: string): Promise<BmcCheck> {
  const set = await checkBmc(bmcs, machine, { newPassword: password }, async (driver) => {
    if (!driver.setPassword) throw new BmcError('refused', 'only IPMI and Redfish can change a password');
    await driver.setPassword(password);
  });
  if (!UNSURE.includes(set.result)) return set;
  // Calls for other systems behind this BMC may have been refused with the old password in the meantime.
  const tried = await checkBmc(bmcs, machine, { password, retryLogin: set.result === 'ok' });
  if (set.result === 'ok' && tried.result === 'wrong-password')
    return { ...tried, result: 'not-applied', message: 'it took the new password, and then refused a login with it' };
  return tried.result === 'wrong-password' ? set : tried;
}
