import { blocker, type Intent, mayBeRunning } from '../../../../contract/schema/blocker.ts';
import type { Phase } from '../../../../contract/schema/lifecycle.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import type { WorkflowState } from '../../../../contract/schema/workflow.ts';

// The state of a machine, and what the console offers to do with it. The server checks every request again.

export function inPhase(machine: MachineSummary, ...phases: Phase[]): boolean {
  return phases.includes(machine.phase);
}

export function isFailure(state: WorkflowState | undefined): boolean {
  return state === 'failed' || state === 'timeout';
}

export function isWorking({ work }: MachineSummary): boolean {
  return work !== undefined && !isFailure(work.state);
}

export function isBroken({ phase, work }: MachineSummary): boolean {
  return phase === 'quarantined' || (isFailure(work?.state) && phase !== 'retired');
}

/** Whether netbooting the machine through its BMC could interrupt an operating system. */
export function needsPowerConfirmation({ bmc, connected = false, phase, wipeCaveat }: MachineSummary): boolean {
  return (
    Boolean(bmc) &&
    mayBeRunning({ power: 'unknown', hasAgent: connected, isClean: phase === 'available' && !wipeCaveat })
  );
}

export function allows(machine: MachineSummary, intent: Intent): boolean {
  return !blocker({ ...machine, claimed: machine.claim, busy: isWorking(machine) }, intent);
}

export const canRunWorkflow = (machine: MachineSummary): boolean => allows(machine, 'create-workflow');
