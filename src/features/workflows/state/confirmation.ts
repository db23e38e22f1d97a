import { milliseconds } from '../../../contract/protocol/scalars.ts';
import type { WorkerStatus } from '../../../contract/schema/workflow.ts';
import type { Run } from './run.ts';

// A workflow that finds a machine running leaves that machine alone until a person confirms: it cuts no power, arms no
// netboot and gives the machine no action. `mayBeRunning` has the rule.

export function awaitsConfirmation({ status }: Run, { hardware }: WorkerStatus): boolean {
  return status.awaitingConfirmation?.hardware.includes(hardware) ?? false;
}

/** Whether the workflow may cut this machine's power, whatever runs on it. */
export function mayCutPower({ status }: Run, hardwareId: string): boolean {
  const worker = Object.values(status.workers).find((each) => each.hardwareId === hardwareId);
  return Boolean(status.confirmed || worker?.vacant || worker?.started);
}

export function describeRunning(hardware: string[]): string {
  return hardware.length === 1
    ? `${hardware[0]} is on and may be running a system of its own`
    : `${hardware.join(', ')} are on and may be running systems of their own`;
}

export function confirmationMessage({ status: { awaitingConfirmation: wait }, name }: Run): string | undefined {
  return (
    wait &&
    `waiting for confirmation: ${describeRunning(wait.hardware)}. To cut the power and go on, run: ingot workflow confirm ${name}`
  );
}

/** The wait ends at the first deadline that applies to this machine. */
export function askForConfirmation(run: Run, worker: WorkerStatus): void {
  const { status } = run;
  const context = run.current();
  const { hardware = [], until: earlier } = status.awaitingConfirmation ?? {};
  const own = context?.worker === worker ? context.attempt?.deadline : undefined;
  const [until = run.time()] = [earlier, status.startBy, status.finishBy, own].filter(Boolean).sort();
  status.awaitingConfirmation = { hardware: [...hardware, worker.hardware], until };
  run.note('confirmation-needed', `${describeRunning([worker.hardware])}, so it is left alone`);
}

/** The deadlines start again after a wait, so that no power is cut for work that is about to time out. */
export function grantConfirmation(run: Run, by: string | undefined): void {
  const { status, plan } = run;
  const context = run.current();
  if (!context || status.confirmed) return;
  if (status.awaitingConfirmation) {
    status.startBy &&= run.time(milliseconds(plan.startTimeout));
    status.finishBy &&= run.time(milliseconds(plan.timeout));
    if (context.attempt && awaitsConfirmation(run, context.worker))
      context.attempt.deadline = run.time(milliseconds(context.step.action.timeout));
  }
  status.awaitingConfirmation = undefined;
  status.confirmed = { at: run.time(), by };
  run.note('confirmed', `${by ?? 'an operator'} confirmed that it may cut the power of a running machine`);
}
