import type { IngotRecord, WatchEvent } from '../../contract/schema/record.ts';
import type { Database } from '../db/database.ts';
import type { Kind } from './kind.ts';
import { type ListQuery, listRecords } from './store.ts';

const PAGE = 500;
const HEARTBEAT_MS = 15_000;

/** Gathers hints of change for a reader that takes them at its own pace. */
export class Hints {
  private ids = new Set<string>();
  private wake: (() => void) | undefined;
  private readonly subscriptions: (() => void)[];
  /** Hints may have been lost. */
  gap = false;

  constructor(
    db: Database,
    topics: string[],
    private readonly signal: AbortSignal,
    onlyId?: string,
  ) {
    const note = (id: string): void => {
      if (onlyId !== undefined && id !== onlyId) return;
      this.ids.add(id);
      this.wake?.();
    };
    const noteGap = (): void => {
      this.gap = true;
      this.wake?.();
    };
    this.subscriptions = [...topics.map((topic) => db.changes.subscribe(topic, note)), db.changes.onGap(noteGap)];
    signal.addEventListener('abort', () => this.wake?.(), { once: true });
  }

  /** The ids that changed since the last call; none if `timeoutMs` passes first. */
  async take(timeoutMs: number): Promise<string[]> {
    if (this.ids.size === 0 && !this.gap && !this.signal.aborted) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, timeoutMs);
      });
      clearTimeout(timer);
    }
    const ids = [...this.ids];
    this.ids = new Set();
    return ids;
  }

  close(): void {
    for (const unsubscribe of this.subscriptions) unsubscribe();
  }
}

/**
 * The matching records, `synced`, and then each change. Quick changes to one record may arrive as the last of them.
 * It ends when changes may have been missed, and the client starts over.
 */
export async function* watchRecords(
  db: Database,
  kind: Kind,
  query: ListQuery,
  signal: AbortSignal,
): AsyncGenerator<WatchEvent> {
  const hints = new Hints(db, [kind.schema.kind], signal, query.ids?.length === 1 ? query.ids[0] : undefined);
  const sent = new Set<string>();
  const put = (record: IngotRecord): WatchEvent => {
    sent.add(record.metadata.id);
    return { type: 'put', record };
  };
  try {
    let after: string | undefined;
    do {
      const page = await listRecords(db, kind, { ...query, limit: PAGE, after });
      yield* page.items.map(put);
      after = page.next;
    } while (after !== undefined);
    yield { type: 'synced' };

    while (!signal.aborted && !hints.gap) {
      const changed = await hints.take(HEARTBEAT_MS);
      if (changed.length === 0) yield { type: 'heartbeat' };
      while (changed.length > 0) {
        const ids = changed.splice(0, PAGE);
        const { items } = await listRecords(db, kind, { ...query, ids, limit: PAGE, after: undefined });
        yield* items.map(put);
        const present = new Set(items.map(({ metadata }) => metadata.id));
        for (const id of ids) if (!present.has(id) && sent.delete(id)) yield { type: 'delete', id };
      }
    }
  } finally {
    hints.close();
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
  const hints = new Hints(db, topics, signal, id);
  try {
    while (!signal.aborted) {
      hints.gap = false;
      const { items, done } = await read();
      yield* items;
      if (done) return;
      if (items.length === 0) await hints.take(2000);
    }
  } finally {
    hints.close();
  }
}
