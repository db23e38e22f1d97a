import { formatDuration, milliseconds } from '../../../contract/protocol/scalars.ts';
import {
  type ActionStatus,
  type Attempt,
  isFinished,
  type Reason,
  type WorkflowState,
} from '../../../contract/schema/workflow.ts';
import { awaitsReport, Unresolvable } from '../../templates/index.ts';
import { confirmationMessage } from './confirmation.ts';
import { isOpen, type Run, type StepContext } from './run.ts';

const MAX_BACKOFF_MS = 300_000;

interface Failure {
  state: 'failed' | 'timeout';
  reason: Reason;
  message: string;
}

export function label({ action, worker }: StepContext): string {
  return `"${action.name}" on ${worker.hardware}`;
}

function cleanupOf(run: Run, { index, action }: StepContext): ActionStatus[] {
  const after = run.status.actions.slice(index + 1);
  const end = after.findIndex(({ cleanup }) => !cleanup);
  return action.cleanup ? [] : after.slice(0, end < 0 ? undefined : end);
}

function skip(actions: ActionStatus[]): void {
  for (const action of actions) if (isOpen(action)) action.state = 'skipped';
}

export function recountDiskWrites({ status }: Run): void {
  for (const [name, worker] of Object.entries(status.workers)) {
    worker.diskWritten = status.actions.some(
      (action) => action.worker === name && action.attempts.some(({ diskWritten }) => diskWritten),
    );
  }
  status.diskWritten = Object.values(status.workers).some(({ diskWritten }) => diskWritten);
}

/** A write is certain only if the agent has reported it for an install or an erasure of a named disk. */
export function cancelMessage({ status, steps }: Run): string {
  const writes = Object.entries(status.workers).flatMap(([name, { hardware, diskWritten }]) => {
    const isCertain = status.actions.some(({ worker, attempts }, index) => {
      const { effect, disks } = steps[index]?.definition ?? {};
      return worker === name && effect && disks && attempts.some((each) => each.reported && each.diskWritten);
    });
    return diskWritten ? `a disk of ${hardware} ${isCertain ? 'was' : 'may have been'} written` : [];
  });
  return `cancelled; ${writes.join(', ') || 'no disk was written'}`;
}

/** `bootId` is absent for an action that the server runs. `neededMs` is the time that it needs for this machine's disks. */
export function startAttempt(run: Run, context: StepContext, bootId?: string, neededMs?: number): Attempt {
  const { status } = run;
  const { step, action } = context;
  if (status.state === 'pending') {
    Object.assign(status, {
      state: 'running',
      startBy: undefined,
      startedAt: run.time(),
      finishBy: run.time(milliseconds(run.plan.timeout)),
    });
    run.note('started', 'started');
  }
  const sizedMs = step.action.timeoutIsDefault ? neededMs : undefined;
  if (sizedMs && status.finishBy && !run.plan.timeoutIsFixed)
    status.finishBy = new Date(Date.parse(status.finishBy) + sizedMs).toISOString();
  const attempt: Attempt = {
    id: run.newAttemptId(),
    state: 'running',
    bootId,
    startedAt: run.time(),
    deadline: run.time(sizedMs ?? milliseconds(step.action.timeout)),
    diskWritten: step.definition.writesDisk || undefined,
  };
  action.attempts.push(attempt);
  action.state = 'running';
  action.retryAt = undefined;
  if (attempt.diskWritten) recountDiskWrites(run);
  const number = action.attempts.length > 1 ? ` (attempt ${action.attempts.length})` : '';
  run.note('action-started', `${label(context)} started${number}`);
  return attempt;
}

/** A time limit for a message: as the template wrote it, unless the disks' size has changed it. */
export function limitOf(written: string, from: string | undefined, until: string | undefined): string {
  const ms = Date.parse(until ?? '') - Date.parse(from ?? '');
  return Number.isNaN(ms) || ms === milliseconds(written) ? written : formatDuration(ms);
}

export function endAttempt(
  run: Run,
  { attempt, worker }: StepContext,
  state: Attempt['state'],
  message?: string,
): void {
  if (!attempt) return;
  // What follows a failed installer needs the agent, and so a netboot. The machine runs nothing that is worth keeping.
  if (attempt.installer && state !== 'success')
    Object.assign(worker, { started: undefined, powered: undefined, vacant: true });
  attempt.state = state;
  attempt.finishedAt = run.time();
  attempt.durationMs ??= run.now - Date.parse(attempt.startedAt);
  attempt.message = message || undefined;
}

export function succeed(run: Run, context: StepContext, message?: string): void {
  endAttempt(run, context, 'success', message);
  context.action.state = 'success';
  skip(cleanupOf(run, context));
  run.note('action-succeeded', `${label(context)} succeeded in ${formatDuration(context.attempt?.durationMs ?? 0)}`);
}

/** The action has failed for good. Only its clean-up is left to run, and a failure there changes no outcome. */
export function failAction(run: Run, context: StepContext, { state, reason, message }: Failure): void {
  const { status } = run;
  context.action.state = state;
  const text = `${label(context)} ${state === 'timeout' ? 'timed out' : 'failed'}: ${message}`;
  run.note(`action-${state}`, text);
  if (context.action.cleanup) return;
  status.failure = { action: context.index, state, reason, message: text };
  const cleanup = cleanupOf(run, context);
  skip(status.actions.filter((action) => !cleanup.includes(action)));
}

export function failAttempt(run: Run, context: StepContext, failure: Failure, isPermanent = false): void {
  const { action, step } = context;
  endAttempt(run, context, failure.state, failure.message);
  action.failures = (action.failures ?? 0) + 1;
  if (isPermanent || action.failures > step.action.retries) {
    failAction(run, context, failure);
    return;
  }
  const first = milliseconds(step.action.backoff);
  const wait = Math.min(first * 2 ** (action.failures - 1), Math.max(first, MAX_BACKOFF_MS));
  action.retryAt = run.time(wait);
  run.note('action-retrying', `${label(context)} will be tried again in ${formatDuration(wait)}: ${failure.message}`);
}

export function timeOutAttempt(run: Run, context: StepContext, { startedAt, deadline }: Attempt, because = ''): void {
  const message = `it took more than ${limitOf(context.step.action.timeout, startedAt, deadline)}${because}`;
  failAttempt(run, context, { state: 'timeout', reason: 'action-timeout', message });
}

/** Ends the workflow now. An action that is under way ends in the same state, and no clean-up runs. */
export function finish(
  run: Run,
  state: Exclude<WorkflowState, 'pending' | 'running'>,
  reason: Reason | undefined,
  message: string,
): void {
  const { status } = run;
  const context = run.current();
  if (context?.action.state === 'running') {
    endAttempt(run, context, state, message);
    Object.assign(context.action, { state, retryAt: undefined });
  }
  skip(status.actions);
  Object.assign(status, { state, reason, message, startBy: undefined, finishBy: undefined, finishedAt: run.time() });
  status.awaitingConfirmation = undefined;
  run.note(state, message);
}

/** Returns the result of `resolve`. If that cannot be rendered, it fails the action and returns undefined. */
export function resolveOrFail<T>(run: Run, context: StepContext, resolve: () => T): T | undefined {
  try {
    return resolve();
  } catch (error) {
    if (!(error instanceof Unresolvable)) throw error;
    endAttempt(run, context, 'failed', error.message);
    failAction(run, context, { state: 'failed', reason: 'action-failed', message: error.message });
    return undefined;
  }
}

export function markInstalled(run: Run, { worker }: StepContext, imageDigest?: string): void {
  const { name: template, revision: templateRevision } = run.status.template;
  const installation = {
    at: run.time(),
    workflow: run.name,
    workflowId: run.id,
    template,
    templateRevision,
    imageDigest,
    startedBy: run.status.startedBy,
  };
  run.hardwareUpdates.push({ type: 'installed', hardwareId: worker.hardwareId, installation });
}

/** Moves one step on without an agent. False when the action must wait. */
function advance(run: Run, context: StepContext): boolean {
  const { step, action, worker, attempt } = context;
  if (action.state === 'pending') {
    const runs = resolveOrFail(run, context, () => run.resolver(context).condition());
    if (runs === false) {
      skip([action, ...cleanupOf(run, context)]);
      run.note('action-skipped', `${label(context)} was skipped by its condition`);
    }
    if (!runs) return true;
  }
  if (!step.definition.onServer) return false;
  if (!attempt) {
    if (action.retryAt && !run.hasPassed(action.retryAt)) return false;
    if (resolveOrFail(run, context, () => run.resolver(context).input())) startAttempt(run, context);
    return true;
  }
  const report = awaitsReport(step) ? worker.firstBoot : undefined;
  if (!report) return false;
  worker.firstBoot = undefined;
  // A system that reports its boot is installed, whichever actions wrote it.
  markInstalled(run, context);
  if (report.ok) succeed(run, context, report.message);
  else failAttempt(run, context, { state: 'failed', reason: 'action-failed', message: report.message });
  return true;
}

function describeWait(run: Run, context: StepContext): string {
  const { step, action, worker, attempt } = context;
  if (action.retryAt) return `waiting until ${action.retryAt} to try ${label(context)} again`;
  if (action.uses === 'await-boot')
    return `waiting for ${worker.hardware} to boot its operating system${attempt?.message ? `: ${attempt.message}` : ''}`;
  if (attempt?.installer) {
    const { stage = 'waiting for its first report' } = attempt.installer;
    return `running the installer on ${worker.hardware}: ${stage}`;
  }
  if (attempt) return `${run.status.failure ? 'cleaning up with' : 'running'} ${label(context)}`;
  if (worker.leftBootId) return `waiting for ${worker.hardware} to come back into the agent`;
  if (worker.started) return `waiting for the agent on ${worker.hardware}`;
  if (!run.machineOf(step.worker).bmc) return `waiting for ${worker.hardware} to netboot: power it on, or restart it`;
  return worker.powered ? `waiting for ${worker.hardware} to netboot` : `starting ${worker.hardware} through its BMC`;
}

/** Goes on until the workflow must wait for something, or has ended. Every transition ends with this. */
export function settle(run: Run): void {
  const { status } = run;
  while (!isFinished(status.state)) {
    const context = run.current();
    if (!context) {
      const { failure } = status;
      finish(run, failure?.state ?? 'success', failure?.reason, failure?.message ?? 'every action succeeded');
    } else if (!advance(run, context)) {
      status.message = confirmationMessage(run) ?? describeWait(run, context);
      return;
    }
  }
}
