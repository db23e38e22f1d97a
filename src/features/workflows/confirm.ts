import { IngotError } from '../../contract/schema/errors.ts';
import { isFinished } from '../../contract/schema/workflow.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { lockRuns, saveRuns } from './runs.ts';
import { confirm, expire } from './state/control.ts';
import type { WorkflowRow } from './store.ts';

/** Lets an unfinished workflow cut the power of its machines, whether or not it has begun to wait for that. */
export async function confirmWorkflow(tx: Transaction, { id, name }: WorkflowRow): Promise<void> {
  const [run] = await lockRuns(tx, [id]);
  if (run) expire(run);
  if (!run || (isFinished(run.status.state) && !run.status.confirmed)) {
    const next = run && run.status.state !== 'success' ? `. To run it again: ingot workflow retry ${name} --yes` : '';
    throw new IngotError('conflict', `${name} has ended, so there is nothing to confirm${next}`);
  }
  confirm(run, tx.scope.actor);
  await saveRuns(tx, [run]);
}
