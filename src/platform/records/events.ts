import type { Page, RecordEvent } from '../../contract/schema/record.ts';
import { prepared, type Queryable } from '../db/database.ts';

export type NewEvent = Omit<RecordEvent, 'id' | 'at'>;

const INSERT = prepared(`
  insert into events (kind, record_id, name, type, message)
  select kind, "recordId", name, type, message
  from json_to_recordset($1) as e (kind text, "recordId" uuid, name text, type text, message text)`);

export async function addEvents(db: Queryable, events: NewEvent[]): Promise<void> {
  if (events.length > 0) await db.query(INSERT, [JSON.stringify(events)]);
}

export interface EventQuery {
  recordId?: string;
  kind?: string;
  after?: number;
  limit: number;
}

/** Oldest first. One record's events commit in the order of their ids, because they are written under its lock. */
export async function listEvents(
  db: Queryable,
  { recordId, kind, after = 0, limit }: EventQuery,
): Promise<Page<RecordEvent>> {
  const rows = await db.query<NewEvent & { id: string; at: Date }>(
    `select id, at, kind, name, record_id as "recordId", type, message from events
     where ($1::uuid is null or record_id = $1) and ($2::text is null or kind = $2) and id > $3 order by id limit $4`,
    [recordId, kind, after, limit + 1],
  );
  const items = rows.slice(0, limit).map((row) => ({ ...row, id: Number(row.id), at: row.at.toISOString() }));
  return { items, next: rows.length > limit ? rows[limit - 1]?.id : undefined };
}
