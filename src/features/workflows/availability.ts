import { type Problem, refusal } from '../../contract/schema/errors.ts';
import type { Installation } from '../../contract/schema/hardware.ts';
import { phaseOf } from '../../contract/schema/lifecycle.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { type HardwareRow, problemWith, takeFromPool } from '../hardware/index.ts';
import { workerField } from './planning.ts';
import { unfinishedWorkflows } from './store.ts';

/**
 * Refuses machines that are protected, busy or in the wrong phase. Then refuses those that have a system installed,
 * unless `isConfirmed` allows it; an adopted system has no Installation. Takes the machines out of the pool. The
 * caller has locked them.
 */
export async function requireAvailable(
  tx: Transaction,
  workflow: string,
  machines: Record<string, HardwareRow>,
  isConfirmed: (installed: Installation | undefined) => boolean,
  mayErase = true,
): Promise<void> {
  const busy = await unfinishedWorkflows(tx, Object.values(machines));
  const conflicts: Problem[] = [];
  const unconfirmed: Problem[] = [];
  for (const [worker, machine] of Object.entries(machines)) {
    const field = workerField(worker);
    const { id, name, status } = machine;
    const { installed, adoptedAt, wipe } = status;
    // A wipe stores its workflow's name, creates the workflow and stores its id, all in one transaction.
    const isOwnWipe = phaseOf(status) === 'wiping' && wipe?.workflow === workflow && !wipe.workflowId;
    const intent = isOwnWipe ? 'create-wipe-workflow' : 'create-workflow';
    const problem = problemWith({ ...machine, workflow: busy.get(id)?.name }, intent);
    if (problem) {
      conflicts.push({ field, ...problem });
    } else if ((installed || adoptedAt) && !isConfirmed(installed)) {
      const system = installed
        ? `is installed (by ${installed.workflow}, at ${installed.at})`
        : `holds the system that it was adopted with at ${adoptedAt}`;
      const message = `${name} ${system}, and this workflow ${mayErase ? 'may erase it' : 'takes it out of service'}`;
      unconfirmed.push({ field, message, hint: 'To confirm, pass --yes, or set reinstall: true' });
    }
  }
  if (conflicts.length > 0) throw refusal('conflict', conflicts);
  if (unconfirmed.length > 0) throw refusal('confirmation_required', unconfirmed);
  await takeFromPool(tx, Object.values(machines), workflow);
}
