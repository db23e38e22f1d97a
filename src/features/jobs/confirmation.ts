import { needsConfirmation, type Problem } from '../../contract/schema/errors.ts';
import { counted, type Job, listed } from '../../contract/schema/fleet.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { findHardware } from '../hardware/index.ts';
import { confirm, expire, machinesAtRisk, type Planning, saveRuns } from '../workflows/index.ts';
import { hardwareIdsOf, hardwareNamesOf, lockRunningJobs } from './jobs.ts';

// Each workflow decides whether it must wait before it cuts a machine's power. Claims and rollouts show that wait, and
// pass on a confirmation that a person has given.

/** A message names this many of the machines that wait for confirmation. */
export const MAX_NAMED = 3;

/** The text to append to a status message if some machines wait for confirmation. `count`: if `jobs` are the first few. */
export function confirmationNotice(jobs: Job[], noun: 'claim' | 'rollout', name: string, count?: number): string {
  const names = hardwareNamesOf(jobs.filter((job) => job.awaitsConfirmation));
  const all = count ?? names.length;
  if (all === 0) return '';
  const who = `${listed(names, MAX_NAMED, all)} ${all === 1 ? 'waits' : 'wait'} for confirmation`;
  return `; ${who}. To cut the power and go on, run: ingot ${noun} confirm ${name}`;
}

/** The names of those of these machines that may be running a system of their own, and whose power can be cut. */
export async function jobsAtRisk(db: Queryable, planning: Planning, jobs: Job[]): Promise<string[]> {
  if (jobs.length === 0) return [];
  return machinesAtRisk(db, await findHardware(db, { ids: hardwareIdsOf(jobs) }), planning);
}

const describe = (names: string[]): string =>
  `${counted(names.length, 'machine')} that may be running a system of ${names.length === 1 ? 'its' : 'their'} own: ${listed(names)}`;

/** Warnings for an apply or its dry run. `command` would confirm the work, and is absent if it is confirmed. */
export function powerWarnings(names: string[], command: string | undefined): Problem[] {
  if (names.length === 0) return [];
  if (!command) return [{ message: `this cuts the power of ${describe(names)}` }];
  const message = `this waits for confirmation before it cuts the power of ${describe(names)}`;
  return [{ message, hint: `To confirm, run: ingot ${command}` }];
}

export function requirePowerConfirmation(name: string, names: string[], given: boolean | undefined): void {
  if (given || names.length === 0) return;
  const message = `${name} will cut the power of, and may erase, ${describe(names)}`;
  throw needsConfirmation(message);
}

export async function confirmWorkflows(tx: Transaction, jobs: Job[]): Promise<void> {
  const runs = await lockRunningJobs(tx, jobs);
  for (const run of runs) {
    expire(run);
    confirm(run, tx.scope.actor);
  }
  await saveRuns(tx, runs);
}
