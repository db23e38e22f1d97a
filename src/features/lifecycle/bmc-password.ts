import { randomInt } from 'node:crypto';
import type { BmcCheck } from '../../contract/schema/bmc.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Bmcs } from '../bmc/bmcs.ts';
import { BmcError } from '../bmc/driver.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import type { Transition } from '../hardware/moves.ts';
import { checkBmc } from '../power/operator.ts';
import type { Changer } from './handover/owner-changes.ts';
import { lockLoginSharers } from './shared-login.ts';
import { applyVerb } from './targets.ts';

/** 16 characters of all four classes, with no two alike in a row, as the strictest BMCs want. */
export function newBmcPassword(): string {
  const classes = ['ABCDEFGHJKLMNPQRSTUVWXYZ', 'abcdefghijkmnopqrstuvwxyz', '23456789'];
  const pick = (from = ''): string => from.charAt(randomInt(from.length));
  return Array.from({ length: 16 }, (_, at) => (at === 8 ? '-' : pick(classes[at % 3]))).join('');
}

/** The machine's own password, also in place of a reference to a Secret that other machines may share. */
export function storedPassword({ spec }: HardwareRow, bmcPassword: string): Transition {
  const bmc = spec.bmc && { ...spec.bmc, password: MASK };
  return { type: 'bmc-set', message: 'its BMC has a new password', spec: { bmc }, secrets: { bmcPassword } };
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

/** Stores the password only if it works. */
export async function changeBmcPassword(
  db: Database,
  bmcs: Bmcs,
  machine: HardwareRow,
  password: string,
  caller?: Changer,
): Promise<BmcCheck> {
  const check = await setBmcPassword(bmcs, machine, password);
  if (check.result !== 'ok') return check;
  await db.transaction(async (tx) => {
    const hardware = [machine, ...(await lockLoginSharers(tx, machine))].map(({ id }) => id);
    await applyVerb(tx, (row) => storedPassword(row, password), { hardware }, caller);
  });
  return { ...check, message: 'the new password works, and is stored' };
}
