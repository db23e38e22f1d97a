import { type RolloutSpec, type RolloutStatus, rolloutSchema } from '../../contract/schema/rollout.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { followed, outcomesOf } from '../jobs/index.ts';
import { summarized } from './progress.ts';

export type RolloutRow = Row<RolloutSpec, RolloutStatus>;

export type RolloutKind = Kind<RolloutSpec, RolloutStatus, RolloutStatus>;

/** Enough of the kind to find and store its rows. */
export const rolloutTable: RolloutKind = {
  schema: rolloutSchema,
  table: 'rollouts',
};

/** The statuses as their workflows stand now. */
export async function observeRollouts(db: Queryable, rows: RolloutRow[]): Promise<RolloutStatus[]> {
  const outcomes = await outcomesOf(
    db,
    rows.flatMap(({ status }) => status.targets),
  );
  return rows.map((row) => {
    const targets = row.status.targets.map((target) => followed(target, outcomes, 'skipped'));
    return summarized(row, { ...row.status, targets });
  });
}

export async function observeRollout(db: Queryable, row: RolloutRow): Promise<RolloutStatus> {
  return (await observeRollouts(db, [row]))[0] as RolloutStatus;
}
