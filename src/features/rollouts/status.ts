import { idsOf } from '../../contract/schema/collections.ts';
import { type RolloutSpec, type RolloutStatus, rolloutSchema } from '../../contract/schema/rollout.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { isSame } from '../../platform/records/store.ts';
import { fetchesOf, outcomesOf, withOutcome } from '../jobs/index.ts';
import { hasRoom, type StoredStatus, summarizedWhole, type Tally } from './progress.ts';
import {
  countFailures,
  firstUnconfirmed,
  firstWithRoom,
  followedTargets,
  type Placed,
  readTargets,
  waitingTargets,
} from './target-rows.ts';

export type RolloutRow = Row<RolloutSpec, StoredStatus>;
export type RolloutKind = Kind<RolloutSpec, RolloutStatus, StoredStatus>;

/** Enough of the kind to find and store its rows. */
export const rolloutTable: RolloutKind = { schema: rolloutSchema, table: 'rollouts' };

/** The whole statuses, updated from the workflows. */
export async function observeRollouts(db: Queryable, rows: RolloutRow[]): Promise<RolloutStatus[]> {
  const lists = await readTargets(db, idsOf(rows));
  const outcomes = await outcomesOf(db, [...lists.values()].flat());
  const fetches = await fetchesOf(db, idsOf(rows));
  return rows.map((row) => {
    const list = lists.get(row.id);
    // It has just been deleted, which is no success.
    if (!list) return { ...row.status, targets: [] };
    const targets = list.map((target) => withOutcome(target, outcomes, 'skipped'));
    return summarizedWhole(row, { ...row.status, targets }, fetches(row.id).notice);
  });
}

export async function observeRollout(db: Queryable, row: RolloutRow): Promise<RolloutStatus> {
  return (await observeRollouts(db, [row]))[0] as RolloutStatus;
}

export interface Change extends Placed {
  /** Absent in a new rollout. */
  before?: Placed['target'];
}

/** The targets that their workflows have changed. With `workflowIds`, only those workflows are read. */
export async function observeChanges(db: Queryable, rolloutId: string, workflowIds?: string[]): Promise<Change[]> {
  const followed = await followedTargets(db, rolloutId, workflowIds);
  const targets = followed.map(({ target }) => target);
  const outcomes = await outcomesOf(db, targets);
  return followed
    .map(({ position, target: before }) => ({ position, before, target: withOutcome(before, outcomes, 'skipped') }))
    .filter(({ before, target }) => !isSame(before, target));
}

export async function readTally(db: Queryable, id: string, status: StoredStatus): Promise<Tally> {
  return {
    failures: status.counts.failed ? await countFailures(db, id, status.tolerated) : 0,
    unconfirmed: status.unconfirmed ? await firstUnconfirmed(db, id) : [],
  };
}

/** The target that may start now, by the rollout's stored targets and limits. */
export async function nextTarget(
  db: Queryable,
  { id, spec, status }: RolloutRow,
  tally: Tally,
): Promise<Placed | undefined> {
  if (!hasRoom(spec, status, tally)) return undefined;
  return spec.topologyKey ? firstWithRoom(db, id, spec.maxPerDomain ?? 1) : (await waitingTargets(db, id, 1))[0];
}
