import type { Controller } from '../../platform/controller/controller.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { pruneIdempotencyKeys } from '../../platform/db/idempotency.ts';
import { pruneEvents } from '../../platform/records/events.ts';
import { unfinishedWorkflowIds } from './store.ts';

const BATCH_SIZE = 5000;
const MAX_PAUSE_MS = 600_000;

async function pruneOutput(db: Queryable, retentionMs: number): Promise<number> {
  const rows = await db.query(
    `delete from attempt_output where ctid = any(array(
       select ctid from attempt_output o where at < now() - $1 * interval '1 ms'
       and not exists (select from assignments a where a.workflow_id = o.workflow_id) limit ${BATCH_SIZE})) returning 1`,
    [retentionMs],
  );
  return rows.length;
}

/** Deletes output and events older than `retentionMs`, a little at a time. Workflows and their attempts stay. */
export function retentionController(db: Queryable, retentionMs: number): Controller {
  const run = async (): Promise<void> => {
    while ((await pruneOutput(db, retentionMs)) > BATCH_SIZE / 2);
    while ((await pruneEvents(db, retentionMs, await unfinishedWorkflowIds(db), BATCH_SIZE)) > BATCH_SIZE / 2);
    await pruneIdempotencyKeys(db);
  };
  return { name: 'delete old logs and events', everyMs: Math.min(retentionMs, MAX_PAUSE_MS), run };
}
