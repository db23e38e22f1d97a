import { type Problem, refusal } from '../../contract/schema/errors.ts';
import type { Installation } from '../../contract/schema/hardware.ts';
import { phaseOf } from '../../contract/schema/lifecycle.ts';
import { databaseTime, type Transaction } from '../../platform/db/database.ts';
import { type HardwareRow, problemWith, takeFromPool } from '../hardware/index.ts';
import { workerField } from './planning.ts';
import { unfinishedWorkflows } from './store.ts';

/**
 * Refuses machines that are protected, busy or in the wrong phase, and then those that hold a system, unless
 * `isConfirmed` says that it may go; an adopted system has no Installation. The caller has locked them. Takes them out
 * of the pool, and returns the database's time.
 */
export async function requireAvailable(
  tx: Transaction,
  workflow: string,
  machines: Record<string, HardwareRow>,
  isConfirmed: (installed: Installation | undefined) => boolean,
  mayErase = true,
): Promise<Date> {
  const busy = await unfinishedWorkflows(tx, Object.values(machines));
  const conflicts: Problem[] = [];
  const unconfirmed: Problem[] = [];
  for (const [worker, machine] of Object.entries(machines)) {
    const field = workerField(worker);
    const { id, name, status } = machine;
    const { installed, adoptedAt, wipe } = status;
    // A wipe names its workflow, creates it and notes its id in one transaction.
    const isWipes = phaseOf(status) === 'wiping' && wipe?.workflow === workflow && !wipe.workflowId;
    const problem = problemWith(
      { ...machine, workflow: busy.get(id)?.name },
      isWipes ? 'create-wipe-workflow' : 'create-workflow',
    );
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
  return databaseTime(tx);
}
