import { IngotError } from '../../contract/schema/errors.ts';
import { Batcher } from '../system/batcher.ts';
import type { Database, Transaction } from './database.ts';

/** Runs many small writes in one transaction, so that they share its round trips and its fsync. */
export function transactionBatcher<Item, Result>(
  db: Database,
  concurrency: number,
  work: (tx: Transaction, items: Item[]) => Promise<Result[]>,
): Batcher<Item, Result> {
  return new Batcher({
    run: (items) => db.transaction((tx) => work(tx, items)),
    maxSize: 200,
    concurrency,
    mayBeOneItem: (error) => !(error instanceof IngotError && error.code === 'unavailable'),
  });
}

/**
 * Lets the records of one request share their queries. Each adds an item, and gets a function that returns its result.
 * The first such call runs `work` for all the items that the transaction has added so far.
 */
export function deferredBatch<Item, Result>(
  work: (tx: Transaction, items: Item[]) => Promise<Result[]>,
): (tx: Transaction, item: Item) => () => Promise<Result> {
  const open = new WeakMap<Transaction, { items: Item[]; results?: Promise<Result[]> }>();
  return (tx, item) => {
    const last = open.get(tx);
    const batch = last && !last.results ? last : { items: [] };
    open.set(tx, batch);
    const index = batch.items.push(item) - 1;
    return async () => {
      batch.results ??= work(tx, batch.items);
      return (await batch.results)[index] as Result;
    };
  };
}
