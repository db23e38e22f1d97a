import type { Bmcs } from '../bmc/bmcs.ts';
import { BmcError } from '../bmc/driver.ts';
import type { Database } from '../db/database.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import type { BmcCheck } from '../schema/bmc.ts';
import { checkBmc } from './power/operator.ts';
import { applyVerb } from './targets.ts';
import { rules } from './verbs.ts';

/** After these the BMC may have the new password all the same: from an earlier try, or with its answer lost. */
const UNSURE: BmcCheck['result'][] = ['ok', 'wrong-password', 'unreachable', 'busy'];

/** Stores the password only once it has logged in with it, so a change that was cut short can simply be asked for again. */
export async function changeBmcPassword(
  db: Database,
  bmcs: Bmcs,
  machine: HardwareRow,
  password: string,
): Promise<BmcCheck> {
  const set = await checkBmc(bmcs, machine, { newPassword: password }, async (driver) => {
    if (!driver.setPassword) throw new BmcError('refused', 'only IPMI and Redfish can change a password');
    await driver.setPassword(password);
  });
  if (!UNSURE.includes(set.result)) return set;
  const tried = await checkBmc(bmcs, machine, { password });
  if (set.result === 'ok' && tried.result === 'wrong-password')
    return { ...tried, result: 'not-applied', message: 'it took the new password, and then refused a login with it' };
  if (tried.result !== 'ok') return set.result === 'ok' ? tried : set;
  await db.transaction((tx) => applyVerb(tx, rules['set-bmc'], { hardware: [machine.id], password }));
  return { ...tried, message: 'the new password works, and is stored' };
}
