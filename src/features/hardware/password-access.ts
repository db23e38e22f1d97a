import type { Transaction } from '../../platform/db/database.ts';
import type { HardwareRow } from './kind.ts';
import { learn } from './status.ts';

/**
 * Notes the machines whose BMC password the token that takes them knows, so that their release says so and changes it.
 * An operator knows one that it has set, and its workflow can read any Secret. The caller has locked the machines.
 */
export async function notePasswordAccess(
  tx: Transaction,
  rows: HardwareRow[],
  actor: string | undefined,
  { runsWork }: { runsWork: boolean },
): Promise<void> {
  if (actor === undefined) return;
  const known = rows.filter(
    ({ spec, status: { ownerChanges } }) =>
      !ownerChanges?.bmcPassword &&
      (ownerChanges?.passwordSetBy === actor || (runsWork && typeof spec.bmc?.password === 'object')),
  );
  if (known.length === 0) return;
  const sql = "select from tokens where name = $1 and type = 'token' and revoked_at is null and role = 'admin'";
  if ((await tx.query(sql, [actor])).length > 0) return;
  for (const { id, status } of known)
    await learn(tx, id, { ownerChanges: { ...status.ownerChanges, bmcPassword: true } });
}
