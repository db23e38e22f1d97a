import type { Role } from '../../../contract/schema/access.ts';
import { phaseOf } from '../../../contract/schema/lifecycle.ts';
import type { Queryable, Transaction } from '../../../platform/db/database.ts';
import { sameSecrets } from '../../../platform/db/sealing.ts';
import type { HardwareRow } from '../../hardware/kind.ts';
import { learn } from '../../hardware/status.ts';
import { changeBetween, remember } from './owner-changes.ts';

/** A sheet of 10,000 rows is one transaction with one actor. */
const roles = new WeakMap<Transaction, Role>();

async function roleOf(tx: Transaction, actor: string): Promise<Role> {
  const sql = "select role from tokens where name = $1 and type = 'token' and revoked_at is null";
  const role = roles.get(tx) ?? (await tx.query<{ role: Role }>(sql, [actor]))[0]?.role ?? 'operator';
  roles.set(tx, role);
  return role;
}

/** Whether this token has claimed the machine or given it work since its last wipe. */
async function uses(db: Queryable, { id, status }: HardwareRow, actor: string): Promise<boolean> {
  if (status.installed?.startedBy === actor) return true;
  const found = await db.query(
    `select from claims where id = $3 and status->>'startedBy' = $2 union all
     select from workflows where hardware_ids @> array[$1::uuid] and plan is not null and status->>'startedBy' = $2 limit 1`,
    [id, actor, status.claim?.id],
  );
  return found.length > 0;
}

/** Remembers whose the changes of an apply are. A sheet's labels are the site's, and so are those of others' files. */
export async function rememberApply(
  tx: Transaction,
  [before, after]: [HardwareRow, HardwareRow],
  { actor, isSheet }: { actor: string; isSheet: boolean },
): Promise<void> {
  const isInUse = phaseOf(before.status) === 'in-use';
  if (!isInUse && !before.status.ownerChanges && before.status.standing !== 'accepted') return;
  const password = ({ secrets }: HardwareRow): Record<string, unknown> =>
    'bmcPassword' in secrets ? { bmcPassword: secrets.bmcPassword } : {};
  const change = changeBetween(before, after, !sameSecrets(password(before), password(after)));
  const role = await roleOf(tx, actor);
  const mayBeOwners = isInUse && role !== 'admin' && !isSheet && change.labels.length + change.fields.length > 0;
  const isSites = !(mayBeOwners && (await uses(tx, before, actor)));
  const { ownerChanges, wipe } = remember(before, { ...change, isSites }, { name: actor, role });
  if (ownerChanges || before.status.ownerChanges)
    await learn(tx, before.id, { ownerChanges: ownerChanges ?? null, wipe });
}
