import type { RolloutStatus, Target } from '../../contract/schema/rollout.ts';
import { isHandover } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { storeStatus } from '../../platform/records/write.ts';
import { type HardwareRow, lockHardware } from '../hardware/index.ts';
import { awaitingConfirmation, isInstalledByJob, MAX_STARTS, startJob, unmasked } from '../jobs/index.ts';
import { type Planning, withWorkflows } from '../workflows/index.ts';
import { approve, approvedPlanning, dropApproval } from './approval.ts';
import { noteDownloads } from './downloads.ts';
import { isConfirmed, nextTargets, summarized } from './progress.ts';
import { observeRollout, type RolloutRow, rolloutTable } from './status.ts';
import { installedOn, skipReason } from './targets.ts';

/** The operator agreed to erase what was on the machine when the list was made, and nothing newer. */
function newerSystem({ listedAt }: RolloutStatus, machine: HardwareRow, target: Target): string | undefined {
  const { installed, wipe } = machine.status;
  // The machine's new owner did not ask for this rollout.
  if (wipe && (wipe.reason !== 'accept' || isHandover(wipe)) && wipe.requestedAt > listedAt)
    return 'wiped since the list was made';
  if (!installedOn(machine) || isInstalledByJob(machine, target)) return undefined;
  const isNewer = !target.installed || (installed && installed.at > listedAt);
  return isNewer
    ? `${installed ? `installed by ${installed.workflow}` : 'adopted'} since the list was made`
    : undefined;
}

async function startTarget(tx: Transaction, planning: Planning, rollout: RolloutRow, target: Target): Promise<Target> {
  const { name, spec, status } = rollout;
  const [machine] = await withWorkflows(tx, await lockHardware(tx, [target.hardwareId]));
  if (!machine) return { ...target, state: 'skipped', message: 'deleted' };

  const message = skipReason(machine, status.claimId) ?? newerSystem(status, machine, target);
  if (message) return { ...target, state: 'skipped', message };
  // A machine has this rollout's own system only in a retry, which a person has asked for.
  const mayErase = isConfirmed(spec, status) || isInstalledByJob(machine, target);
  if (installedOn(machine) && !mayErase) return awaitingConfirmation({ ...target, workflowId: undefined });
  return startJob(tx, planning, { noun: 'rollout', name, startedBy: status.startedBy }, target, {
    template: status.template.id,
    templateRevision: status.template.revision,
    params: unmasked(spec.params, rollout),
    reinstall: mayErase || undefined,
  });
}

/**
 * Starts as many targets as the limits allow. The rollout is locked, and one transaction both creates a workflow and
 * records it, so neither a second replica nor a crash can create an extra one. `from` is the status after a verb's
 * change.
 */
export async function advanceRollout(
  tx: Transaction,
  planning: Planning,
  rollout: RolloutRow,
  from?: RolloutStatus,
): Promise<void> {
  const status = from ?? (await observeRollout(tx, rollout));
  const targets = [...status.targets];
  const succeeded = targets.filter(
    ({ state }, at) => state === 'success' && rollout.status.targets[at]?.state !== state,
  );
  await noteDownloads(tx, rollout.id, succeeded);
  let approved: Planning | undefined;
  // One at a time, because a skip frees a place and a refusal may stop the rollout.
  for (let starts = 0; starts < MAX_STARTS; starts++) {
    const [next] = nextTargets(rollout.spec, { ...status, targets });
    if (!next) break;
    approved ??= await approvedPlanning(tx, planning, rollout.id);
    if (!approved) return advanceApproved(tx, planning, rollout, status);
    targets[targets.indexOf(next)] = await startTarget(tx, approved, { ...rollout, status }, next);
  }
  const after = summarized(rollout, { ...status, targets });
  if (after.state === 'success' || after.state === 'cancelled') await dropApproval(tx, rollout.id);
  await storeStatus(tx, rolloutTable, rollout, after);
}

/** For a rollout that starts or resumes. It first stores the values that its workflows will read; see approval.ts. */
export const advanceApproved: typeof advanceRollout = async (tx, planning, rollout, from) => {
  const status = await approve(tx, planning, rollout, from ?? (await observeRollout(tx, rollout)));
  await advanceRollout(tx, planning, rollout, status);
};
