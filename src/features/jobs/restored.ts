import type { Transaction } from '../../platform/db/database.ts';
import { ROW_COLUMNS, type Row } from '../../platform/records/kind.ts';
import { claimTable } from '../claims/status.ts';
import { rolloutTable } from '../rollouts/advance.ts';
import { note, storeSpec } from './jobs.ts';

/** What was under way in the backup may have been finished since, and must not be done again unasked. */
export async function pauseAfterRestore(tx: Transaction): Promise<void> {
  for (const [kind, unfinished] of [
    [claimTable, "state <> 'ready'"],
    [rolloutTable, 'active'],
  ] as const) {
    const sql = `select ${ROW_COLUMNS} from ${kind.table} where ${unfinished} order by id for no key update`;
    for (const row of await tx.query<Row<{ paused?: boolean }>>(sql)) {
      await storeSpec(tx, kind, row, { paused: true });
      await note(tx, kind, row, 'paused', 'paused, because the database was restored');
    }
  }
}
