import type { RecordEvent } from '../../contract/schema/record.ts';
import { isFinished, type WorkflowState } from '../../contract/schema/workflow.ts';
import type { Database } from '../../platform/db/database.ts';
import { listEvents } from '../../platform/records/events.ts';
import { follow } from '../../platform/records/watch.ts';

/** A workflow's events after the one with the id `after`; with `follow`, until it has ended. */
export function readEvents(
  db: Database,
  recordId: string,
  query: { after?: number; follow?: boolean },
  signal: AbortSignal,
): AsyncGenerator<RecordEvent> {
  let { after } = query;
  return follow(db, ['Workflow'], recordId, signal, async () => {
    // The state is read first, so that no event of a workflow that is seen to have ended can come later.
    const [row] = await db.query<{ state: WorkflowState }>('select state from workflows where id = $1', [recordId]);
    const { items, next } = await listEvents(db, { recordId, after, limit: 1000 });
    after = items.at(-1)?.id ?? after;
    return { items, done: !next && (!query.follow || !row || isFinished(row.state)) };
  });
}
