import type { X509Certificate } from 'node:crypto';
import { formatDuration, milliseconds } from '../../../contract/protocol/scalars.ts';
import { mapValues } from '../../../contract/schema/collections.ts';
import { isFinished, type WorkflowStatus } from '../../../contract/schema/workflow.ts';
import { firstBootFormatOf, type Plan, runsInstaller, stepsOf } from '../../templates/index.ts';
import { describeRunning, grantConfirmation } from './confirmation.ts';
import { expireInstaller } from './installer.ts';
import type { Run, StepContext } from './run.ts';
import { cancelMessage, finish, label, limitOf, resolveOrFail, settle, succeed, timeOutAttempt } from './steps.ts';

// The transitions that operators, the clock and installed systems cause. Those that agents cause are in agent.ts.

export function initialStatus(plan: Plan, template: WorkflowStatus['template']): WorkflowStatus {
  return {
    state: 'pending',
    message: '',
    diskWritten: false,
    template,
    workers: mapValues(plan.workers, ({ machine: { name, id } }) => ({
      hardware: name,
      hardwareId: id,
      diskWritten: false,
    })),
    actions: stepsOf(plan).map(({ task, worker, action: { name, uses }, cleanup }) => ({
      task,
      name,
      uses,
      worker,
      cleanup: cleanup || undefined,
      state: 'pending',
      attempts: [],
    })),
  };
}

/** Starts the wait for the first action. */
export function open(run: Run): void {
  run.status.startBy = run.time(milliseconds(run.plan.startTimeout));
  settle(run);
}

/** Applies the deadlines that have passed. It comes first in every transition, so no late report can win a race with it. */
export function expire(run: Run, explanation?: string): void {
  const { status, plan } = run;
  const context = run.current();
  if (!context) return;
  const wait = status.awaitingConfirmation;
  if (wait && run.hasPassed(wait.until)) {
    const message = `nobody confirmed it in time: ${describeRunning(wait.hardware)}. To cut the power and go on, run: ingot workflow retry ${run.name} --yes`;
    finish(run, 'timeout', 'unconfirmed', message);
    return;
  }
  const { action, attempt } = context;
  const reason = (action.uses === 'await-boot' && attempt?.message) || explanation;
  const because = reason ? `: ${reason}` : '';
  const actionIsFirst = attempt && attempt.deadline < (status.finishBy ?? '');
  if (actionIsFirst && run.hasPassed(attempt.deadline)) {
    timeOutAttempt(run, context, attempt, because);
  } else if (action.retryAt && run.hasPassed(action.retryAt)) {
    action.retryAt = undefined;
    run.changed = true;
  } else {
    expireInstaller(run, context, because);
  }
  if (run.hasPassed(status.startBy)) {
    const why = because || `: no agent on ${context.worker.hardware} asked for work`;
    finish(run, 'timeout', 'start-timeout', `it did not start within ${plan.startTimeout}${why}`);
  } else if (run.hasPassed(status.finishBy) && run.current()) {
    const earlier = status.failure ? `; before that, ${status.failure.message}` : '';
    const limit = limitOf(plan.timeout, status.startedAt, status.finishBy);
    const message = `it took more than ${limit}, and was at ${label(context)}${because}${earlier}`;
    finish(run, 'timeout', 'workflow-timeout', message);
  }
  settle(run);
}

/** Whether the step's agent should be connected now. Before it has booted, only the workflow's deadlines apply. */
export function expectsAgent({ step, worker }: StepContext): boolean {
  return !step.definition.onServer && !step.action.silent && Boolean(worker.started) && !worker.leftBootId;
}

export function agentFellSilent(run: Run, hardwareId: string, silenceMs: number): void {
  const context = run.current();
  if (context?.worker.hardwareId !== hardwareId || !expectsAgent(context)) return;
  const message = `the agent on ${context.worker.hardware} was silent for ${formatDuration(silenceMs)} at "${context.action.name}". Check the machine's power, link and console`;
  finish(run, 'timeout', 'agent-silent', message);
}

export function confirm(run: Run, by: string | undefined): void {
  grantConfirmation(run, by);
  settle(run);
}

export function cancel(run: Run): void {
  if (!isFinished(run.status.state)) finish(run, 'cancelled', 'cancelled', cancelMessage(run));
}

/** The index of the first action that did not get done. */
export function resumePoint({ status }: Run): number {
  const lastDone = status.actions.findLastIndex(({ state, cleanup }) => state === 'success' && !cleanup);
  return status.actions.findIndex(({ cleanup }, index) => index > lastDone && !cleanup);
}

/** Opens a finished workflow again from the action at `from`. Earlier attempts are kept; a confirmation is not. */
export function retry(run: Run, from: number): void {
  const { status } = run;
  for (const action of status.actions.slice(from))
    Object.assign(action, { state: 'pending', failures: undefined, outputs: undefined });
  for (const worker of Object.values(status.workers)) {
    Object.assign(worker, { started: undefined, powered: undefined, vacant: undefined });
    if (from === 0) Object.assign(worker, { firstBoot: undefined, pins: undefined });
  }
  Object.assign(status, {
    state: 'pending',
    reason: undefined,
    failure: undefined,
    confirmed: undefined,
    startedAt: undefined,
    finishedAt: undefined,
  });
  run.note('retried', from === 0 ? 'retried from the start' : `retried from "${status.actions[from]?.name}"`);
  open(run);
}

function noteBoot(run: Run, worker: StepContext['worker'], ok: boolean, message: string): void {
  worker.firstBoot = { at: run.time(), ok, message };
  run.note(isFinished(run.status.state) ? 'late-report' : 'first-boot', `${worker.hardware} booted: ${message}`);
}

/** The installed OS has finished its first boot. A report that comes before its await-boot, or too late, is kept. */
export function firstBootReported(run: Run, workerName: string, errors: string[]): void {
  const { workers, actions } = run.status;
  const worker = workers[workerName];
  const own = actions.filter((action) => action.worker === workerName);
  const isAwaited = own.some(
    ({ uses, state, cleanup }) => uses === 'await-boot' && state !== 'success' && state !== 'failed' && !cleanup,
  );
  const { evidence } = firstBootFormatOf(run.plan);
  if (!worker || worker.firstBoot || !isAwaited || !('describe' in evidence)) return;
  const byInstaller = run.steps.some((step) => step.worker === workerName && runsInstaller(step));
  noteBoot(run, worker, errors.length === 0, byInstaller ? 'systemd finished starting' : evidence.describe(errors));
  settle(run);
}

/** A system that sends no report has shown the certificate of its API. Any other answer is kept, to explain the wait. */
export function apiAnswered(run: Run, attemptId: string, endpoint: string, certificate: X509Certificate): void {
  const context = run.current();
  const { evidence } = firstBootFormatOf(run.plan);
  if (context?.attempt?.id !== attemptId || !('judge' in evidence)) return;
  const verdict = resolveOrFail(run, context, () =>
    evidence.judge(run.resolver(context).firstBootFiles(), certificate),
  );
  const message = verdict && `${endpoint} ${verdict.message}`;
  if (message && verdict.hasBooted) noteBoot(run, context.worker, true, message);
  else if (message && message !== context.attempt.message) {
    context.attempt.message = message;
    run.changed = true;
  }
  settle(run);
}

export function portAnswered(run: Run, attemptId: string, endpoint: string): void {
  const context = run.current();
  if (context?.attempt?.id !== attemptId) return;
  succeed(run, context, `${endpoint} accepts connections`);
  settle(run);
}
