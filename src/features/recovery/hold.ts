import { abandonedWipe } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { storeTransitions, type Transition } from '../hardware/moves.ts';
import { lockRuns, saveRuns } from '../workflows/runs.ts';
import { finish } from '../workflows/state/steps.ts';

/** A wipe that was due in the backup may have been done since, and the machine put to use. It is not done again. */
function hold({ name, status: { wipe } }: HardwareRow, sign: string, heldAt: string): Transition {
  const message = 'it was unfinished when the database was backed up';
  return {
    type: 'held',
    message: `held, because ${sign}. Check it, and run: ingot hardware resume ${name}`,
    status: { heldAt, wipe: abandonedWipe(wipe, message) },
  };
}

/** A machine that was added after the backup is unknown now, and a rule of discovery might accept and erase it. */
async function stopDiscovery(tx: Transaction, sign: string): Promise<void> {
  const networks = await tx.query<{ id: string; name: string }>(
    `update networks set spec = jsonb_set(spec::jsonb, '{discovery,enabled}', 'false'), revision = revision + 1, updated_at = now()
     where spec#>>'{discovery,enabled}' = 'true' returning id, name`,
  );
  const message = `discovery is off, because ${sign}. Turn it on again once newer machines have their records`;
  await addEvents(
    tx,
    networks.map(({ id, name }) => ({ kind: 'Network', recordId: id, name, type: 'updated', message })),
  );
  for (const { id } of networks) tx.changed('Network', id);
}

/** The records are older than the machines that they describe, so nothing may be done on their word alone. */
export async function holdEverything(tx: Transaction, sign: string): Promise<void> {
  const unfinished = await tx.query<{ id: string }>('select distinct workflow_id as id from assignments');
  const runs = await lockRuns(
    tx,
    unfinished.map(({ id }) => id),
  );
  for (const run of runs) {
    run.status.diskWritten = true;
    for (const worker of Object.values(run.status.workers)) worker.diskWritten = true;
    finish(run, 'cancelled', 'restored', `cancelled, because ${sign}; it may have gone on after the backup`);
  }
  await saveRuns(tx, runs);

  await stopDiscovery(tx, sign);
  await tx.query('delete from power_requests');
  await tx.query('delete from power_reviews');
  const machines = await tx.query<HardwareRow>(`select ${ROW_COLUMNS} from hardware order by id for no key update`);
  const now = new Date().toISOString();
  await storeTransitions(
    tx,
    machines.map((machine) => [machine, hold(machine, sign, now)]),
  );
}
