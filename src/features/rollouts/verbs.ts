import { IngotError, refusal } from '../../contract/schema/errors.ts';
import type { Confirmation } from '../../contract/schema/fleet.ts';
import type { RolloutStatus, Target } from '../../contract/schema/rollout.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import { storeSpec } from '../../platform/records/write.ts';
import { confirmWorkflows, jobsAtRisk, lostSecrets, requireConsent } from '../jobs/index.ts';
import { cancel, lockRuns, type Planning, saveRuns } from '../workflows/index.ts';
import { advanceApproved, advanceRollout } from './advance.ts';
import { isLeft, isUnfinished } from './progress.ts';
import { observeRollout, type RolloutRow, rolloutTable } from './status.ts';

// Each verb is given a locked rollout.

async function requireUnfinished(tx: Transaction, rollout: RolloutRow): Promise<RolloutStatus> {
  const status = await observeRollout(tx, rollout);
  if (isUnfinished(status.state)) return status;
  const next =
    status.state === 'failed' ? `. To run its failed machines again: ingot rollout retry ${rollout.name}` : '';
  throw new IngotError('conflict', `${rollout.name} has already ended as "${status.state}"${next}`);
}

async function goOn(tx: Transaction, planning: Planning, rollout: RolloutRow, status: RolloutStatus): Promise<void> {
  const lost = lostSecrets(rollout.spec.params, rollout);
  if (lost.length > 0) throw refusal('conflict', lost);
  const unpaused = await storeSpec(tx, rolloutTable, rollout, { paused: undefined });
  await advanceApproved(tx, planning, unpaused, { ...status, state: 'running' });
}

export async function pauseRollout(tx: Transaction, planning: Planning, rollout: RolloutRow): Promise<void> {
  await requireUnfinished(tx, rollout);
  await advanceRollout(tx, planning, await storeSpec(tx, rolloutTable, rollout, { paused: true }));
}

/** After a stop, the failures so far no longer count. */
export async function resumeRollout(tx: Transaction, planning: Planning, rollout: RolloutRow): Promise<void> {
  const status = await requireUnfinished(tx, rollout);
  const failed = status.targets.filter(({ state }) => state === 'failed').map(({ hardwareId }) => hardwareId);
  await goOn(tx, planning, rollout, status.state === 'stopped' ? { ...status, tolerated: failed } : status);
}

export async function retryRollout(tx: Transaction, planning: Planning, rollout: RolloutRow): Promise<void> {
  const status = await observeRollout(tx, rollout);
  if (status.state === 'cancelled')
    throw new IngotError('conflict', `${rollout.name} was cancelled. Create a new rollout`);
  if (status.clearedAt)
    throw new IngotError(
      'conflict',
      `the machines of ${rollout.name} have been wiped since it ran. Create a new rollout`,
    );
  if (!status.counts.failed) throw new IngotError('conflict', `no machine of ${rollout.name} has failed`);
  const targets = status.targets.map(
    (target): Target => (target.state === 'failed' ? { ...target, state: 'waiting', message: undefined } : target),
  );
  await addEvent(tx, rolloutTable, rollout, 'retried', `retrying ${status.counts.failed} that failed`);
  await goOn(tx, planning, rollout, { ...status, targets, tolerated: undefined });
}

/** For all the machines that are left, and not only those that wait now. */
export async function confirmRollout(
  tx: Transaction,
  planning: Planning,
  rollout: RolloutRow,
  request: Confirmation,
): Promise<void> {
  const { targets: before } = await requireUnfinished(tx, rollout);
  const left = before.filter(isLeft);
  const known = left.filter((each) => each.installed || each.awaitsConfirmation).map(({ hardware }) => hardware);
  requireConsent(rollout.name, [...new Set([...known, ...(await jobsAtRisk(tx, planning, left))])], request.confirm);
  await confirmWorkflows(tx, left);
  await addEvent(tx, rolloutTable, rollout, 'confirmed', `${tx.scope.actor ?? 'an operator'} confirmed it`);
  const status = await observeRollout(tx, rollout);
  const targets = status.targets.map((target) =>
    target.awaitsConfirmation ? { ...target, awaitsConfirmation: undefined, message: undefined } : target,
  );
  await advanceRollout(tx, planning, rollout, { ...status, targets, confirmed: true });
}

/** Also cancels its unfinished workflows. */
export async function cancelRollout(tx: Transaction, planning: Planning, rollout: RolloutRow): Promise<void> {
  const { targets: before } = await requireUnfinished(tx, rollout);
  const runs = await lockRuns(
    tx,
    before.flatMap(({ state, workflowId }) => (state === 'running' && workflowId) || []),
  );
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
}
