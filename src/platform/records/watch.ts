import { createHash } from 'node:crypto';
import type { WatchEvent } from '../../contract/schema/record.ts';
import type { Database } from '../db/database.ts';
import { Inbox } from '../db/inbox.ts';
import type { Kind } from './kind.ts';
import { type ListQuery, listRecords, PAGE_SIZE } from './store.ts';

const HEARTBEAT_MS = 15_000;
/** A watch waits this many times as long as reading its list took, before it reads the whole list again. */
const RESYNC_PER_READ_TIME = 100;

/**
 * Yields the matching records, `synced`, and then each change. Of several quick changes only the last may arrive.
 * A notification can be lost, so it also reads all the records again from time to time, and sends what differs.
 */
export async function* watchRecords(
  db: Database,
  kind: Kind,
  query: ListQuery,
  signal: AbortSignal,
  heartbeatMs = HEARTBEAT_MS,
): AsyncGenerator<WatchEvent> {
  const onlyId = query.ids?.length === 1 ? query.ids[0] : undefined;
  const inbox = new Inbox(db.notifications, [kind.schema.kind, ...(kind.topics ?? [])], signal, onlyId);
  /** By id, a digest of what the reader has. */
  const sent = new Map<string, string>();
  let resyncAt = 0;

  async function* differences(ids?: string[]): AsyncGenerator<WatchEvent> {
    const gone = new Set(ids?.filter((id) => sent.has(id)) ?? sent.keys());
    let after: string | undefined;
    let readMs = 0;
    do {
      const began = performance.now();
      const page = await listRecords(db, kind, { ...query, ids: ids ?? query.ids, limit: PAGE_SIZE, after });
      const digests = page.items.map((record) => createHash('sha1').update(JSON.stringify(record)).digest('base64'));
      readMs += performance.now() - began;
      for (const [at, record] of page.items.entries()) {
        const [{ id }, digest = ''] = [record.metadata, digests[at]];
        gone.delete(id);
        if (sent.get(id) !== digest) yield { type: 'put', record };
        sent.set(id, digest);
      }
      after = page.next;
    } while (after !== undefined);
    for (const id of gone) if (sent.delete(id)) yield { type: 'delete', id };
    if (!ids) resyncAt = performance.now() + Math.max(heartbeatMs, RESYNC_PER_READ_TIME * readMs);
  }

  yield* differences();
  yield { type: 'synced' };
  for (let heartbeatAt = performance.now() + heartbeatMs; ; ) {
    const { ids, gap } = await inbox.take(heartbeatAt - performance.now());
    if (signal.aborted) return;
    if (gap || performance.now() >= resyncAt) yield* differences();
    else while (ids.length > 0) yield* differences(ids.splice(0, PAGE_SIZE));
    if (performance.now() < heartbeatAt) continue;
    yield { type: 'heartbeat' };
    heartbeatAt = performance.now() + heartbeatMs;
  }
}

/** Yields all that `read` has, each time the record changes, until `read` says that no more will come. */
export async function* follow<Item>(
  db: Database,
  topics: string[],
  id: string,
  signal: AbortSignal,
  read: () => Promise<{ items: Item[]; done: boolean }>,
): AsyncGenerator<Item> {
  const inbox = new Inbox(db.notifications, topics, signal, id);
  while (!signal.aborted) {
    const { items, done } = await read();
    yield* items;
    if (done) return;
    if (items.length === 0) await inbox.take(2000);
  }
}
