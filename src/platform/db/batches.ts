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
