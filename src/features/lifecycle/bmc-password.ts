import type { BmcCheck } from '../../contract/schema/bmc.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { Database } from '../../platform/db/database.ts';
import { type Bmcs, lockLoginSharers, setBmcPassword } from '../bmc/index.ts';
import type { HardwareRow, Transition } from '../hardware/index.ts';
import { applyVerb } from './targets.ts';

/** The machine's own password, also in place of a reference to a Secret that other machines may share. */
export function storedPassword({ spec }: HardwareRow, bmcPassword: string): Transition {
  const bmc = spec.bmc && { ...spec.bmc, password: MASK };
  return { type: 'bmc-set', message: 'its BMC has a new password', spec: { bmc }, secrets: { bmcPassword } };
}

/** Stores the password only if it works. */
export async function changeBmcPassword(
  db: Database,
  bmcs: Bmcs,
  machine: HardwareRow,
  password: string,
): Promise<BmcCheck> {
  const check = await setBmcPassword(bmcs, machine, password);
  if (check.result !== 'ok') return check;
  await db.transaction(async (tx) => {
    const hardware = [machine, ...(await lockLoginSharers(tx, machine))].map(({ id }) => id);
    await applyVerb(tx, (row) => storedPassword(row, password), { hardware });
  });
  return { ...check, message: 'the new password works, and is stored' };
}
