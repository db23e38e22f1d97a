import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BmcCheck } from '../../contract/schema/bmc.ts';
import type { HardwareRow } from '../hardware/index.ts';
import type { BmcSession, Bmcs, SessionOptions } from './bmcs.ts';
import { BmcError, type Driver } from './driver.ts';
import { bmcUserOf } from './identity.ts';

interface CheckSteps {
  /** Whether to go on although the power state could not be read. */
  tolerates?(error: BmcError): boolean | undefined;
  more?(driver: Driver): Promise<void>;
}

/** Logs in, reads the power state once, and then runs `more`. It does not change the power. */
export async function checkBmc(
  bmcs: Bmcs,
  machine: HardwareRow,
  options: SessionOptions,
  { tolerates, more }: CheckSteps = {},
): Promise<BmcCheck> {
  const work = async ({ read, driver }: BmcSession): Promise<void> => {
    await read().catch((error: unknown) => {
      if (!(error instanceof BmcError && tolerates?.(error))) throw error;
    });
    await bmcs.assertOwn(bmcUserOf(machine));
    await more?.(driver);
  };
  const known = { name: machine.name, address: machine.spec.bmc?.address, power: 'unknown' } as const;
  if (!known.address) return { ...known, result: 'no-bmc' };
  const deadline = performance.now() + 2 * bmcs.settings.timeoutMs;
  for (; performance.now() < deadline; await sleep(100)) {
    const answer = await bmcs.withSession(machine, work, options);
    if (answer?.error) return { ...known, result: answer.error.trouble, message: answer.error.message };
    if (answer) return { ...known, result: 'ok', power: answer.state ?? 'unknown' };
  }
  return { ...known, result: 'busy', message: 'other calls to this BMC did not end in time' };
}

/** 16 characters of all four classes, with no two alike in a row, as the strictest BMCs want. */
export function newBmcPassword(): string {
  const classes = ['ABCDEFGHJKLMNPQRSTUVWXYZ', 'abcdefghijkmnopqrstuvwxyz', '23456789'];
  const pick = (from = ''): string => from.charAt(randomInt(from.length));
  return Array.from({ length: 16 }, (_, at) => (at === 8 ? '-' : pick(classes[at % 3]))).join('');
}

/** After these results the BMC may still have the new password: an earlier try set it, or the answer was lost. */
const MAY_BE_SET: BmcCheck['result'][] = ['ok', 'wrong-password', 'unreachable', 'busy'];

/** The result is `ok` only after a login with the new password. An interrupted change is safe to repeat. */
export async function setBmcPassword(bmcs: Bmcs, machine: HardwareRow, password: string): Promise<BmcCheck> {
  const set = await checkBmc(
    bmcs,
    machine,
    { newPassword: password },
    {
      tolerates: ({ details }) => details.needsNewPassword,
      async more(driver) {
        if (!driver.setPassword) throw new BmcError('refused', 'only IPMI and Redfish can change a password');
        await driver.setPassword(password);
      },
    },
  );
  if (!MAY_BE_SET.includes(set.result)) return set;
  // Calls for other systems behind this BMC may have been refused with the old password in the meantime.
  const options = { password, retryLogin: set.result === 'ok' };
  // A new BMC shows its systems only now. Even if they are a puzzle, the password has changed and must be stored.
  const tried = await checkBmc(bmcs, machine, options, { tolerates: ({ details }) => details.isLoggedIn });
  if (set.result === 'ok' && tried.result === 'wrong-password')
    return { ...tried, result: 'not-applied', message: 'it took the new password, and then refused a login with it' };
  return tried.result === 'wrong-password' ? set : tried;
}
