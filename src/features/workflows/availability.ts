import { type Problem, refusal } from '../../contract/schema/errors.ts';
import type { Installation } from '../../contract/schema/hardware.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { phaseObjection, takeFromPool } from '../hardware/pool.ts';
import { workerField } from './planning.ts';

/** The names of these machines' unfinished workflows, by machine. */
export async function unfinishedWorkflows(db: Queryable, machines: { id: string }[]): Promise<Map<string, string>> {
  const rows = await db.query<{ hardware_id: string; name: string }>(
    'select hardware_id, name from assignments join workflows on id = workflow_id where hardware_id = any($1)',
    [machines.map(({ id }) => id)],
  );
  return new Map(rows.map(({ hardware_id, name }) => [hardware_id, name]));
}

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
  const [state] = await tx.query<{ now: Date; busy: Record<string, string> | null }>(
    `select clock_timestamp() as now, json_object_agg(a.hardware_id, w.name) as busy
     from assignments a join workflows w on w.id = a.workflow_id where a.hardware_id = any($1)`,
    [Object.values(machines).map(({ id }) => id)],
  );
  const conflicts: Problem[] = [];
  const unconfirmed: Problem[] = [];
  for (const [worker, { id, name, spec, status }] of Object.entries(machines)) {
    const field = workerField(worker);
    const other = state?.busy?.[id];
    const { installed, adoptedAt } = status;
    const objection = phaseObjection(name, status, workflow);
    if (spec.protected) {
      conflicts.push({
        field,
        message: `${name} is protected`,
        hint: `If it should take work, run: ingot hardware unprotect ${name}`,
      });
    } else if (objection) {
      conflicts.push({ field, ...objection });
    } else if (other) {
      conflicts.push({
        field,
        message: `${name} has an unfinished workflow, ${other}`,
        hint: `Wait for it, or run: ingot workflow cancel ${other}`,
      });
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
  return state?.now as Date;
}
