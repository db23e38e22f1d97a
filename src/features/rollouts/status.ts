import { type RolloutSpec, type RolloutStatus, rolloutSchema } from '../../contract/schema/rollout.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { outcomesOf, withOutcome } from '../jobs/index.ts';
import { summarized } from './progress.ts';

export type RolloutRow = Row<RolloutSpec, RolloutStatus>;
export type RolloutKind = Kind<RolloutSpec, RolloutStatus, RolloutStatus>;

/** Enough of the kind to find and store its rows. */
export const rolloutTable: RolloutKind = { schema: rolloutSchema, table: 'rollouts' };

/** The statuses, updated from the workflows. */
export async function observeRollouts(db: Queryable, rows: RolloutRow[]): Promise<RolloutStatus[]> {
  const jobs = rows.flatMap(({ status }) => status.targets);
  const outcomes = await outcomesOf(db, jobs);
  return rows.map((row) => {
    const targets = row.status.targets.map((target) => withOutcome(target, outcomes, 'skipped'));
    return summarized(row, { ...row.status, targets });
  });
}

export async function observeRollout(db: Queryable, row: RolloutRow): Promise<RolloutStatus> {
  return (await observeRollouts(db, [row]))[0] as RolloutStatus;
}
