import { counted, countJobs } from '../../contract/schema/fleet.ts';
import type { RolloutSpec, RolloutStatus, Target } from '../../contract/schema/rollout.ts';
import { confirmationNotice } from '../jobs/index.ts';

// A rollout's decisions. They read nothing but its spec, its status and a tally of its targets.

/** The status as it is stored. The targets have a table of their own. */
export interface StoredStatus extends Omit<RolloutStatus, 'targets'> {
  /** How many targets wait for confirmation. */
  unconfirmed?: number;
}

/** What decisions need to know of the targets, besides their counts. */
export interface Tally {
  /** Those that a resume has passed over do not count. */
  failures: number;
  /** At least the first few of those that wait for confirmation. */
  unconfirmed: Target[];
}

export const UNFINISHED_STATES: RolloutStatus['state'][] = ['running', 'paused', 'stopped'];
export const isUnfinished = (state: RolloutStatus['state']): boolean => UNFINISHED_STATES.includes(state);

/** Whether a target may still get a workflow, or has an unfinished one. */
export const isLeft = ({ state }: Target): boolean => ['waiting', 'running', 'failed'].includes(state);

/** Whether a person has agreed that the rollout may erase installed machines, and cut the power of running ones. */
export const isConfirmed = (spec: RolloutSpec, status: StoredStatus): boolean =>
  status.confirmed ?? spec.reinstall ?? false;

/** The status with its counts, after the targets `before` have become `after`. */
export function recounted(status: StoredStatus, before: Target[], after: Target[]): StoredStatus {
  const [gone, { bound: _, ...counts }] = [countJobs(before), countJobs(after)];
  for (const state of Object.keys(counts) as (keyof typeof counts)[])
    counts[state] += (status.counts[state] ?? 0) - gone[state];
  const awaiting = (targets: Target[]): number => targets.filter((each) => each.awaitsConfirmation).length;
  const unconfirmed = (status.unconfirmed ?? 0) + awaiting(after) - awaiting(before);
  return { ...status, counts, unconfirmed: unconfirmed || undefined };
}

/** The part of a whole status that is stored in the rollout's row. */
export const withoutTargets = ({ targets, ...status }: RolloutStatus): StoredStatus =>
  recounted({ ...status, counts: {}, unconfirmed: 0 }, [], targets);

const inCanary = ({ canary = 0 }: RolloutSpec, { counts: { success = 0 } }: StoredStatus): boolean => success < canary;

function stopReason(spec: RolloutSpec, status: StoredStatus, { failures }: Tally): string | undefined {
  if (failures > 0 && inCanary(spec, status)) return 'a canary failed';
  return failures > 0 && failures >= spec.maxFailures ? `it reached ${counted(failures, 'failure')}` : undefined;
}

function stateOf(spec: RolloutSpec, status: StoredStatus, tally: Tally): RolloutStatus['state'] {
  const { waiting = 0, running = 0, failed = 0, cancelled = 0 } = status.counts;
  // A reader may have the row from before a cancel, and the targets from after it.
  if (status.state === 'cancelled' || cancelled > 0) return 'cancelled';
  if (waiting + running === 0) return failed > 0 ? 'failed' : 'success';
  // Only an operator restarts a stopped rollout, even if its failed workflows have succeeded since.
  if (waiting > 0 && (status.state === 'stopped' || stopReason(spec, status, tally))) return 'stopped';
  return spec.paused ? 'paused' : 'running';
}

type Named = { name: string; spec: RolloutSpec };

/** The status with the state and the message that follow from its counts. `notice` is about its images. */
export function summarized({ name, spec }: Named, status: StoredStatus, tally: Tally, notice: string): StoredStatus {
  const { counts } = status;
  const { success = 0, skipped = 0 } = counts;
  const state = stateOf(spec, status, tally);
  const others = ['running', 'waiting', 'failed', 'skipped', 'cancelled']
    .filter((each) => counts[each])
    .map((each) => `${counts[each]} ${each}`);
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const summary = [`${success} of ${all - skipped} succeeded`, ...others].join(', ');
  const why = state === 'stopped' && stopReason(spec, status, tally);
  const isOver = state === 'success' || state === 'cancelled';
  const notices = (isOver ? '' : notice) + confirmationNotice(tally.unconfirmed, 'rollout', name, status.unconfirmed);
  return { ...status, state, message: (why ? `${why}: ${summary}` : summary) + notices };
}

/** The same for a whole status. */
export function summarizedWhole(rollout: Named, status: RolloutStatus, notice = ''): RolloutStatus {
  const { targets } = status;
  const tolerated = new Set(status.tolerated);
  const failures = targets.filter(({ state, hardwareId }) => state === 'failed' && !tolerated.has(hardwareId)).length;
  const tally = { failures, unconfirmed: targets };
  const { unconfirmed: _, ...shown } = summarized(rollout, withoutTargets(status), tally, notice);
  return { ...shown, targets };
}

/** Whether the limits of the whole rollout let one more target start. */
export function hasRoom(spec: RolloutSpec, status: StoredStatus, tally: Tally): boolean {
  const { maxParallel, canary = 0 } = spec;
  const { waiting = 0, running = 0, success = 0 } = status.counts;
  if (waiting === 0 || stateOf(spec, status, tally) !== 'running') return false;
  return running < Math.min(maxParallel, inCanary(spec, status) ? canary - success : maxParallel);
}
