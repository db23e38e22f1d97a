// Stores what actions print, and streams a workflow's output and events to readers.

import type { Output } from '../../contract/protocol/wire.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { RecordEvent } from '../../contract/schema/record.ts';
import { isFinished, type LogEntry, type WorkflowState, type WorkflowStatus } from '../../contract/schema/workflow.ts';
import { transactionBatcher } from '../../platform/db/batches.ts';
import type { Database, Queryable, Transaction } from '../../platform/db/database.ts';
import { listEvents } from '../../platform/records/events.ts';
import { follow } from '../../platform/records/watch.ts';
import type { Batcher } from '../../platform/system/batcher.ts';
import { workflowIdOf } from './runs.ts';

export const OUTPUT_TOPIC = 'output';
const CHUNKS_PER_READ = 200;

// A chunk that is sent again may have grown in the meantime.
const INSERT = `
  insert into attempt_output (workflow_id, attempt_id, start, data)
  select distinct on (attempt_id, start) c.*
  from unnest($1::uuid[], $2::text[], $3::bigint[], $4::bytea[]) as c (workflow_id, attempt_id, start, data)
  where exists (select from workflows where id = c.workflow_id) order by attempt_id, start, length(data) desc
  on conflict (workflow_id, attempt_id, start) do update set data = excluded.data
  where length(excluded.data) > length(attempt_output.data)`;
const END = `
  select (start + length(data))::float8 as end from attempt_output
  where workflow_id = $1 and attempt_id = $2 order by start desc limit 1`;
const DELETE_MIDDLE =
  'delete from attempt_output where workflow_id = $1 and attempt_id = $2 and start >= $3 and start + length(data) <= $4';

/** Of more than `limit` bytes it keeps the first and the last half, to the nearest chunk. */
async function storeChunks(tx: Transaction, limit: number, chunks: Output[]): Promise<void> {
  const half = Math.ceil(limit / 2);
  const ids = chunks.map(({ attemptId }) => workflowIdOf(attemptId));
  const columns = (['attemptId', 'offset', 'data'] as const).map((key) => chunks.map((chunk) => chunk[key]));
  await tx.query(INSERT, [ids, ...columns]);
  for (const [index, { attemptId, offset, data }] of chunks.entries()) {
    const end = offset + data.length;
    if (end > limit) await tx.query(DELETE_MIDDLE, [ids[index], attemptId, half, end - half]);
    tx.notify(OUTPUT_TOPIC, ids[index] ?? '');
  }
}

/** Stores the output of agents, which count their own offsets. */
export function outputWriter(db: Database, limit: number): Batcher<Output, void> {
  return transactionBatcher(db, 1, (tx, chunks) => storeChunks(tx, limit, chunks).then(() => []));
}

/** Adds to the end of an attempt's output. */
export function appendOutput(db: Database, limit: number, attemptId: string, data: Buffer): Promise<void> {
  return db.transaction(async (tx) => {
    await tx.query('select pg_advisory_xact_lock(hashtextextended($1, 0))', [attemptId]);
    const [last] = await tx.query<{ end: number }>(END, [workflowIdOf(attemptId), attemptId]);
    await storeChunks(tx, limit, [{ attemptId, offset: last?.end ?? 0, data }]);
  });
}

/** The length of `data` without a last UTF-8 character that is not complete yet. */
function wholeCharacters(data: Buffer): number {
  for (let back = 1; back <= Math.min(3, data.length); back++) {
    const byte = data[data.length - back] as number;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return back < Math.clz32(~(byte << 24)) ? data.length - back : data.length;
  }
  return data.length;
}

interface Position {
  /** Counts attempts in the order in which they started. */
  attempt: number;
  offset: number;
}

async function readFrom(
  db: Queryable,
  workflowId: string,
  position: Position,
): Promise<{ items: LogEntry[]; finished: boolean }> {
  const [row] = await db.query<{ status: WorkflowStatus }>('select status from workflows where id = $1', [workflowId]);
  const attempts = (row?.status.actions ?? [])
    .flatMap(({ task, name, attempts }) =>
      attempts.map(({ id, startedAt }, index) => ({ id, startedAt, task, action: name, attempt: index + 1 })),
    )
    .sort((a, b) => a.startedAt.localeCompare(b.startedAt));
  const chunks = await db.query<{ attempt: number; start: number; data: Buffer }>(
    `select (a.number - 1)::int as attempt, o.start::float8, o.data
     from unnest($2::text[]) with ordinality as a (id, number) join attempt_output o on o.workflow_id = $1 and o.attempt_id = a.id
     where (a.number - 1, o.start + length(o.data)) > ($3, $4) order by a.number, o.start limit ${CHUNKS_PER_READ}`,
    [workflowId, attempts.map(({ id }) => id), position.attempt, position.offset],
  );
  const items: LogEntry[] = [];
  let pending: Buffer = Buffer.alloc(0);
  for (const { attempt, start, data } of chunks) {
    if (attempt !== position.attempt) [position.attempt, position.offset, pending] = [attempt, 0, Buffer.alloc(0)];
    const gap = start - position.offset - pending.length;
    const omittedBytes = gap > 0 ? start - position.offset : undefined;
    pending = gap > 0 ? data : Buffer.concat([pending, data.subarray(-gap)]);
    const length = wholeCharacters(pending);
    position.offset += (omittedBytes ?? 0) + length;
    const { task, action, attempt: number } = attempts[attempt] as (typeof attempts)[number];
    const text = pending.toString('utf8', 0, length);
    if (text || omittedBytes)
      items.push({ task, action, attempt: number, cursor: `${attempt}.${position.offset}`, omittedBytes, text });
    pending = pending.subarray(length);
  }
  return { items, finished: !row || isFinished(row.status.state) };
}

/** The entries after the one whose `cursor` is `after`; with `follow`, until the workflow has ended. */
export function readLogs(
  db: Database,
  workflowId: string,
  query: { after?: string; follow?: boolean },
  signal: AbortSignal,
): AsyncGenerator<LogEntry> {
  const { after = '0.0' } = query;
  if (!/^\d{1,9}\.\d{1,15}$/.test(after))
    throw new IngotError('invalid', '`after` must be the `cursor` of a log entry');
  const [attempt = 0, offset = 0] = after.split('.').map(Number);
  const position = { attempt, offset };
  return follow(db, ['Workflow', OUTPUT_TOPIC], workflowId, signal, async () => {
    const { items, finished } = await readFrom(db, workflowId, position);
    return { items, done: items.length === 0 && (finished || !query.follow) };
  });
}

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
