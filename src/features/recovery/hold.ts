import { abandonedWipe } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { pauseClaimsAfterRestore } from '../claims/index.ts';
import { findHardware, type HardwareRow, storeTransitions, type Transition } from '../hardware/index.ts';
import { disableDiscovery } from '../networks/index.ts';
import { dropAllRequests } from '../power/index.ts';
import { pauseRolloutsAfterRestore } from '../rollouts/index.ts';
import { finish, lockRuns, saveRuns, unfinishedWorkflowIds } from '../workflows/index.ts';

/** A wipe that was due in the backup may have been done since, and the machine put to use. It is not done again. */
function hold({ name, status: { wipe } }: HardwareRow, sign: string, heldAt: string): Transition {
  const message = 'it was unfinished when the database was backed up';
  return {
    type: 'held',
    message: `held, because ${sign}. Check it, and run: ingot hardware resume ${name}`,
    status: { heldAt, wipe: abandonedWipe(wipe, message) },
  };
}

/** The records are older than the machines that they describe, so nothing may be done on their word alone. */
export async function holdEverything(tx: Transaction, sign: string): Promise<void> {
  await pauseClaimsAfterRestore(tx);
  await pauseRolloutsAfterRestore(tx);
  const runs = await lockRuns(tx, await unfinishedWorkflowIds(tx));
  for (const run of runs) {
    run.status.diskWritten = true;
    for (const worker of Object.values(run.status.workers)) worker.diskWritten = true;
    finish(run, 'cancelled', 'restored', `cancelled, because ${sign}; it may have gone on after the backup`);
  }
  await saveRuns(tx, runs);

  // A machine that was added after the backup is unknown now, and a rule of discovery might accept and erase it.
  await disableDiscovery(
    tx,
    `discovery is off, because ${sign}. Turn it on again once newer machines have their records`,
  );
  const machines = await findHardware(tx, {}, { lock: true });
  await dropAllRequests(tx);
  const now = new Date().toISOString();
  await storeTransitions(
    tx,
    machines.map((machine) => [machine, hold(machine, sign, now)]),
  );
}
