import type { Transaction } from '../../platform/db/database.ts';
import type { StoredStatus } from './kind.ts';

/** Sets the given fields of a machine's status; null removes one. What the server learns changes no revision. */
export async function learn(
  tx: Transaction,
  id: string,
  fields: { [K in keyof StoredStatus]?: StoredStatus[K] | null },
): Promise<void> {
  const changed = await tx.query(
    `update hardware set status = jsonb_strip_nulls(status || $2), updated_at = now()
     where id = $1 and status <> jsonb_strip_nulls(status || $2) returning id`,
    [id, JSON.stringify(fields)],
  );
  if (changed.length > 0) tx.changed('Hardware', id);
}
