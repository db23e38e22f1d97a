import type { Queryable } from '../../platform/db/database.ts';

const BATCH_SIZE = 5000;

/** Deletes output and events older than `retentionMs`, a little at a time. Workflows and their attempts stay. */
export async function prune(db: Queryable, retentionMs: number): Promise<void> {
  const old = "at < now() - $1 * interval '1 ms'";
  const statements = [
    `delete from attempt_output where ctid = any(array(
       select ctid from attempt_output o where ${old}
       and not exists (select from assignments a where a.workflow_id = o.workflow_id) limit ${BATCH_SIZE}))`,
    // Ids rise with time, so only the oldest need a look.
    `delete from events e where id in (select id from events order by id limit ${BATCH_SIZE}) and ${old}
     and not exists (select from assignments a where a.workflow_id = e.record_id)`,
  ];
  for (const sql of statements) while ((await db.query(`${sql} returning 1`, [retentionMs])).length > BATCH_SIZE / 2);
  await db.query("delete from idempotency_keys where created_at < now() - interval '7 days'");
}
