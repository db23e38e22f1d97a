import { isDeepStrictEqual } from 'node:util';
import type { MachineContext } from '../../../contract/protocol/machine.ts';
import { type Action, type DiskPin, Outcome, type Result } from '../../../contract/protocol/wire.ts';
import type { Blocker } from '../../../contract/schema/blocker.ts';
import { choosesBoot } from '../../../contract/schema/bmc.ts';
import type { Installation } from '../../../contract/schema/hardware.ts';
import type { Attempt, Progress } from '../../../contract/schema/workflow.ts';
import { effectOnSystem, installerBoot, type MachineView, runsInstaller } from '../../templates/index.ts';
import { bootChecksOf } from './boot-checks.ts';
import { isFirstWrite, lackingActions, laterActions } from './compatibility.ts';
import { handOver, installerSettings, installerToken } from './installer.ts';
import { waitsForBmc } from './power.ts';
import { takeRecoveryKey } from './recovery-key.ts';
import type { Run, StepContext } from './run.ts';
import { seedFor } from './seed.ts';
import {
  cancelMessage,
  endAttempt,
  failAction,
  failAttempt,
  finish,
  label,
  markInstalled,
  recountDiskWrites,
  resolveOrFail,
  settle,
  startAttempt,
  succeed,
  timeOutAttempt,
} from './steps.ts';

// The transitions that agents cause. Each is safe to apply twice.

/** An action that keeps crashing its machine must not loop until the workflow's deadline. */
const MAX_INTERRUPTIONS = 3;

/** A machine and its agent as they are now. They may have changed since the workflow was created. */
export interface AgentMachine {
  hardwareId: string;
  bootId: string;
  /** The actions that its agent can run. Tinkerbell's agent names none, and is given only containers. */
  actions?: string[];
  /** What keeps a workflow from starting on it. */
  blocker?: Blocker;
  installed?: Installation;
  pins: DiskPin[];
  disks: MachineView['disks'];
  /** From its agent's inventory. */
  diskSizes?: number[];
  /** Where its installed OS can reach the server. */
  reportUrls(): string[];
  /** Where its agent can. */
  bootUrls?(): string[];
}

function agentStep(run: Run, hardwareId: string): StepContext | undefined {
  const context = run.current();
  return context?.worker.hardwareId === hardwareId && !context.step.definition.onServer ? context : undefined;
}

export function findAttempt(
  run: Run,
  hardwareId: string,
  attemptId: string,
): { context: StepContext; attempt: Attempt } | undefined {
  for (const [index, action] of run.status.actions.entries()) {
    const attempt = action.attempts.find(({ id, bootId }) => id === attemptId && bootId);
    const context = attempt && run.contextAt(index);
    if (attempt && context?.worker.hardwareId === hardwareId) return { context, attempt };
  }
  return undefined;
}

/** An attempt that was given to an earlier boot will never report. */
export function noticeBoot(run: Run, { hardwareId, bootId }: AgentMachine): void {
  const context = agentStep(run, hardwareId);
  if (!context?.attempt || context.attempt.bootId === bootId) return;
  endAttempt(run, context, 'interrupted', 'the machine restarted');
  const { attempts } = context.action;
  const inARow = attempts.length - 1 - attempts.findLastIndex(({ state }) => state !== 'interrupted');
  if (context.step.action.repeatable && inARow <= MAX_INTERRUPTIONS) {
    run.note('action-interrupted', `${label(context)} runs again, because the machine restarted in the middle of it`);
  } else {
    const message = context.step.action.repeatable
      ? `the machine restarted in the middle of it ${inARow} times`
      : 'the machine restarted in the middle of it, and it is not repeatable. If it is safe to run again, retry the workflow';
    failAction(run, context, { state: 'failed', reason: 'machine-restarted', message });
  }
  settle(run);
}

const withoutPinned = (pins: DiskPin[], pinned: DiskPin[] = []): DiskPin[] =>
  pins.filter(({ device }) => !pinned.some((pin) => pin.device === device));

export function recordPins(run: Run, hardwareId: string, pins: DiskPin[]): void {
  const worker = Object.values(run.status.workers).find((each) => each.hardwareId === hardwareId);
  const fresh = withoutPinned(pins, worker?.pins);
  if (!worker || fresh.length === 0) return;
  worker.pins = [...(worker.pins ?? []), ...fresh];
  run.changed = true;
  run.hardwareUpdates.push({ type: 'pins', hardwareId, pins: fresh });
}

/** Why this machine may not begin, although it could when the workflow was created. */
function reasonNotToStart(run: Run, { worker }: StepContext, machine: AgentMachine): string | undefined {
  if (machine.blocker) return `${worker.hardware} has been ${machine.blocker} since this workflow was created`;
  const { installed } = machine;
  if (!installed || installed.workflowId === run.id || worker.reinstall) return undefined;
  return `${worker.hardware} has been installed since this workflow was created, by ${installed.workflow}`;
}

/** A plan keeps the disks that its machine's record named then. If the record has changed since, they are the wrong ones. */
export function staleDisks(run: Run, worker: string, disks: AgentMachine['disks'] = []): string | undefined {
  const planned = run.machineOf(worker);
  if (isDeepStrictEqual(planned.disks, disks)) return undefined;
  return `spec.disks of ${planned.name} has changed since ${run.name} was created. Create a new workflow`;
}

/** The action for an agent that is ready. A repeated call returns the same attempt. */
export function dispatch(run: Run, machine: AgentMachine): Action | undefined {
  const { hardwareId, bootId } = machine;
  const context = agentStep(run, hardwareId);
  if (!context || context.action.retryAt || context.worker.leftBootId === bootId) return undefined;
  const { step, worker } = context;
  const writesFirst = isFirstWrite(run, context, bootId);
  const actions = machine.actions?.length && writesFirst ? machine.actions : undefined;
  const refusal =
    (worker.started ? undefined : reasonNotToStart(run, context, machine)) ??
    (step.definition.writesDisk && !context.attempt ? staleDisks(run, step.worker, machine.disks) : undefined) ??
    (actions && !context.attempt ? lackingActions(run, context, actions) : undefined);
  if (refusal) return void finish(run, 'failed', 'refused', refusal);
  if (waitsForBmc(run, step.worker)) return void settle(run);

  const parts = resolveOrFail(run, context, () => ({
    input: run.resolver(context).input(),
    ...(step.definition.needsSeed ? seedFor(run, context, machine.reportUrls()) : {}),
  }));
  if (!parts) {
    settle(run);
    return dispatch(run, machine);
  }
  const view = run.machineOf(step.worker);
  if (!context.attempt) {
    Object.assign(worker, { started: true, leftBootId: undefined });
    if (parts.seed) worker.firstBoot = undefined;
    if (effectOnSystem(step, parts.input, view)) run.hardwareUpdates.push({ type: 'overwriting', hardwareId });
    if (step.definition.writesDisk && step.action.uses !== 'wipe')
      run.hardwareUpdates.push({ type: 'writing', hardwareId });
  }
  const neededMs = step.definition.timeFor?.(parts.input, machine.diskSizes ?? []);
  const attempt = context.attempt ?? startAttempt(run, context, bootId, neededMs);
  settle(run);

  const { pins: own = [] } = worker;
  const pins = [...own, ...withoutPinned(machine.pins, own)];
  const { name, disks, bmc } = view;
  const bootChecks = bootChecksOf(run, context, writesFirst);
  const { seed, networkFiles } = parts;
  const servers = { bootUrls: machine.reportUrls, ...machine };
  const installer = runsInstaller(step) ? installerSettings(run, context, attempt, servers) : undefined;
  const machineContext: MachineContext = {
    name,
    disks,
    pins,
    hasBmc: choosesBoot(bmc),
    seed,
    networkFiles,
    bootChecks,
    installer: installer && installerBoot(installer),
  };
  return {
    attemptId: attempt.id,
    workflow: run.name,
    name: step.action.name,
    uses: step.action.uses,
    input: JSON.stringify(installer?.input ?? parts.input),
    machine: JSON.stringify(machineContext),
    timeoutMs: Math.min(Date.parse(attempt.deadline), Date.parse(run.status.finishBy ?? attempt.deadline)) - run.now,
    secrets: [...Object.values(run.secrets.params), ...(installer ? [installerToken(run.secrets, attempt.id)] : [])],
    later: actions ? laterActions(run, context) : [],
  };
}

/** These warnings replace those of the action's earlier attempts. */
function recordWarnings(run: Run, context: StepContext, warnings: string[]): void {
  const prefix = `${label(context)}: `;
  const others = run.status.warnings?.filter(({ message }) => !message.startsWith(prefix)) ?? [];
  const all = [...others, ...warnings.map((warning) => ({ message: prefix + warning }))];
  run.status.warnings = all.length > 0 ? all : undefined;
  for (const warning of warnings) run.note('action-warning', prefix + warning);
}

function recordSuccess(run: Run, context: StepContext, { outputs, warnings }: Result): void {
  const { step, action, worker, attempt } = context;
  const effect =
    step.definition.effect && effectOnSystem(step, run.resolver(context).input(), run.machineOf(step.worker));
  if (effect === 'installs') markInstalled(run, context, outputs.digest);
  if (effect === 'erases') run.hardwareUpdates.push({ type: 'erased', hardwareId: worker.hardwareId });
  if (step.definition.leaves) worker.leftBootId = attempt?.bootId;
  if (Object.keys(outputs).length > 0) action.outputs = outputs;
  recordWarnings(run, context, warnings);
  succeed(run, context);
}

export function recordResult(run: Run, hardwareId: string, result: Result, progress?: Progress): void {
  const found = findAttempt(run, hardwareId, result.attemptId);
  if (!found || found.attempt.reported) return;
  const { context, attempt } = found;
  const { outcome, message, exitCode, erasures } = takeRecoveryKey(run, context, result);
  Object.assign(attempt, { reported: true, exitCode, progress, durationMs: Math.round(result.durationMs) });
  recordPins(run, hardwareId, result.pins);
  if (erasures.length > 0) run.hardwareUpdates.push({ type: 'erasures', hardwareId, erasures });
  if (result.disksUntouched && attempt.diskWritten) {
    attempt.diskWritten = false;
    recountDiskWrites(run);
    if (!context.worker.diskWritten) run.hardwareUpdates.push({ type: 'untouched', hardwareId });
  }

  if (attempt.state !== 'running') {
    const outcomeName = Outcome[outcome]?.replace('OUTCOME_', '').toLowerCase() ?? 'unknown';
    attempt.lateReport = { at: run.time(), outcome: outcomeName, message: message || undefined };
    run.note('late-report', `${label(context)} reported "${outcomeName}" after it had ended as "${attempt.state}"`);
    if (run.status.reason === 'cancelled') {
      run.status.message = cancelMessage(run);
      if (attempt.state === 'cancelled') attempt.message = run.status.message;
    }
  } else if (outcome === Outcome.OUTCOME_SUCCESS) {
    if (runsInstaller(context.step)) handOver(run, context);
    else recordSuccess(run, context, result);
  } else if (outcome === Outcome.OUTCOME_TIMEOUT) {
    timeOutAttempt(run, context, attempt);
  } else {
    const failure = { state: 'failed', reason: 'action-failed', message: message || 'it gave no reason' } as const;
    failAttempt(run, context, failure, result.permanent);
  }
  settle(run);
}
