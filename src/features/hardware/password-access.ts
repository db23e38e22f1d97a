import type { Transaction } from '../../platform/db/database.ts';
import type { HardwareRow } from './store.ts';
import { patchStatus } from './transitions.ts';

/** An operator's workflow can read any Secret, and so a BMC password that is kept in one. */
export const hasPasswordInSecret = ({ spec }: HardwareRow): boolean => typeof spec.bmc?.password === 'object';

/**
 * Marks the machines whose BMC password the operator who takes them knows, so that their release says so and changes
 * it. The caller has locked the machines.
 */
export async function notePasswordAccess(
  tx: Transaction,
  rows: HardwareRow[],
  { runsWork }: { runsWork: boolean },
): Promise<void> {
  const { actor, role } = tx.scope;
  for (const row of role === 'admin' ? [] : rows) {
    const { ownerChanges } = row.status;
    const isKnown = ownerChanges?.passwordSetBy === actor || (runsWork && hasPasswordInSecret(row));
    if (isKnown && !ownerChanges?.bmcPassword)
      await patchStatus(tx, row.id, { ownerChanges: { ...ownerChanges, bmcPassword: true } });
  }
}
