import { unique } from '../../contract/schema/collections.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Confirmation } from '../../contract/schema/fleet.ts';
import type { RolloutStatus, Target } from '../../contract/schema/rollout.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import type { Verb } from '../../platform/records/verb-route.ts';
import { storeSpec } from '../../platform/records/write.ts';
import { dropCopies } from '../images/index.ts';
import {
  confirmWorkflows,
  hardwareIdsOf,
  hardwareNamesOf,
  jobsAtRisk,
  lockRunningJobs,
  requirePowerConfirmation,
  requireSecrets,
  retryIfFailed,
} from '../jobs/index.ts';
import { cancel, type Planning, saveRuns } from '../workflows/index.ts';
import { advanceApproved, advanceRollout, followWorkflows } from './advance.ts';
import { isLeft, isUnfinished } from './progress.ts';
import { observeRollout, type RolloutRow, rolloutTable } from './status.ts';

// Each verb is given a locked rollout.

type RolloutVerb<Body = unknown> = Verb<Planning, RolloutRow, Body>;

async function requireUnfinished(tx: Transaction, rollout: RolloutRow): Promise<RolloutStatus> {
  const status = await observeRollout(tx, rollout);
  if (isUnfinished(status.state)) return status;
  const next =
    status.state === 'failed' ? `. To run its failed machines again: ingot rollout retry ${rollout.name}` : '';
  throw new IngotError('conflict', `${rollout.name} has already ended as "${status.state}"${next}`);
}

async function unpause(tx: Transaction, planning: Planning, rollout: RolloutRow, status: RolloutStatus): Promise<void> {
  requireSecrets('conflict', rollout.spec.params, rollout);
  // While every try has failed, the file itself may be at fault, and its owner may have mended it since.
  const { success, running, failed } = status.counts;
  await dropCopies(tx, rollout.id, failed && !success && !running ? undefined : 'failed');
  const unpaused = await storeSpec(tx, rolloutTable, rollout, { paused: undefined });
  await advanceApproved(tx, planning, unpaused, { ...status, state: 'running' });
}

export const pauseRollout: RolloutVerb = async (tx, planning, rollout) => {
  await requireUnfinished(tx, rollout);
  await followWorkflows(tx, planning, await storeSpec(tx, rolloutTable, rollout, { paused: true }));
};

/** After a stop, the failures so far no longer count. */
export const resumeRollout: RolloutVerb = async (tx, planning, rollout) => {
  const status = await requireUnfinished(tx, rollout);
  const failed = hardwareIdsOf(status.targets.filter(({ state }) => state === 'failed'));
  await unpause(tx, planning, rollout, status.state === 'stopped' ? { ...status, tolerated: failed } : status);
};

export const retryRollout: RolloutVerb = async (tx, planning, rollout) => {
  const { name } = rollout;
  const status = await observeRollout(tx, rollout);
  if (status.state === 'cancelled') throw new IngotError('conflict', `${name} was cancelled. Create a new rollout`);
  if (status.clearedAt)
    throw new IngotError('conflict', `the machines of ${name} have been wiped since it ran. Create a new rollout`);
  if (!status.counts.failed) throw new IngotError('conflict', `no machine of ${name} has failed`);
  await addEvent(tx, rolloutTable, rollout, 'retried', `retrying ${status.counts.failed} that failed`);
  await unpause(tx, planning, rollout, { ...status, targets: status.targets.map(retryIfFailed), tolerated: undefined });
};

/** Confirms all the machines that are left, and not only those that wait now. */
export const confirmRollout: RolloutVerb<Confirmation> = async (tx, planning, rollout, request) => {
  const { targets: before } = await requireUnfinished(tx, rollout);
  const left = before.filter(isLeft);
  const known = hardwareNamesOf(left.filter((each) => each.installed || each.awaitsConfirmation));
  requirePowerConfirmation(
    rollout.name,
    unique([...known, ...(await jobsAtRisk(tx, planning, left))]),
    request.confirm,
  );
  await confirmWorkflows(tx, left);
  await addEvent(tx, rolloutTable, rollout, 'confirmed', `${tx.scope.actor ?? 'an operator'} confirmed it`);
  const status = await observeRollout(tx, rollout);
  const targets = status.targets.map((target) =>
    target.awaitsConfirmation ? { ...target, awaitsConfirmation: undefined, message: undefined } : target,
  );
  await advanceRollout(tx, planning, rollout, { ...status, targets, confirmed: true });
};

/** Also cancels its unfinished workflows. */
export const cancelRollout: RolloutVerb = async (tx, planning, rollout) => {
  const { targets: before } = await requireUnfinished(tx, rollout);
  const runs = await lockRunningJobs(tx, before);
  runs.forEach(cancel);
  await saveRuns(tx, runs);
  const cancelled = new Map(runs.filter((run) => run.changed).map(({ id, status }) => [id, status.message]));
  const status = await observeRollout(tx, rollout);
  const targets = status.targets.map((target): Target => {
    const message = cancelled.get(target.workflowId ?? '');
    return message || target.state === 'waiting'
      ? { ...target, state: 'cancelled', message, awaitsConfirmation: undefined }
      : target;
  });
  await advanceRollout(tx, planning, rollout, { ...status, state: 'cancelled', targets });
};
