import { abandonedWipe } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { pauseClaimsAfterRestore } from '../claims/index.ts';
import { findHardware, type HardwareRow, storeTransitions, type Transition } from '../hardware/index.ts';
import { disableDiscovery } from '../networks/index.ts';
import { dropAllRequests } from '../power/index.ts';
import { pauseRolloutsAfterRestore } from '../rollouts/index.ts';
import { finish, lockRuns, saveRuns, unfinishedWorkflowIds } from '../workflows/index.ts';

/** A pending wipe is abandoned: it may have finished since the backup, and the machine may be in use again. */
function hold({ name, status: { wipe } }: HardwareRow, reason: string, heldAt: string): Transition {
  const message = 'it was unfinished when the database was backed up';
  return {
    type: 'held',
    message: `held, because ${reason}. Check it, and run: ingot hardware resume ${name}`,
    status: { heldAt, wipe: abandonedWipe(wipe, message) },
  };
}

/** After a restore the records may be out of date, so nothing may act on them until an operator has checked. */
export async function holdEverything(tx: Transaction, reason: string): Promise<void> {
  await pauseClaimsAfterRestore(tx);
  await pauseRolloutsAfterRestore(tx);
  const runs = await lockRuns(tx, await unfinishedWorkflowIds(tx));
  for (const run of runs) {
    run.status.diskWritten = true;
    for (const worker of Object.values(run.status.workers)) worker.diskWritten = true;
    finish(run, 'cancelled', 'restored', `cancelled, because ${reason}; it may have gone on after the backup`);
  }
  await saveRuns(tx, runs);

  // A machine that was added after the backup is unknown now, and a rule of discovery might accept and erase it.
  const message = `discovery is off, because ${reason}. Turn it on again once newer machines have their records`;
  await disableDiscovery(tx, message);
  const machines = await findHardware(tx, {}, { lock: true });
  await dropAllRequests(tx);
  const now = new Date().toISOString();
  await storeTransitions(
    tx,
    machines.map((machine) => [machine, hold(machine, reason, now)]),
  );
}
