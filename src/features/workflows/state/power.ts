import type { BootDevice, PowerOperation } from '../../../contract/protocol/actions/power.ts';
import { choosesBoot } from '../../../contract/schema/bmc.ts';
import type { WorkerStatus } from '../../../contract/schema/workflow.ts';
import { askForConfirmation, awaitsConfirmation } from './confirmation.ts';
import { isInInstaller, isOpen, type Run } from './run.ts';
import { failAttempt, finish, settle, succeed } from './steps.ts';

// What a workflow needs from its machines' BMCs. The power feature does it, and reports with `powerDone`.

export interface PowerNeed {
  /** Identifies the need, so that a result can be matched to it. */
  key: string;
  /** `arm` only sets the boot device. */
  operation: PowerOperation | 'arm';
  boot?: BootDevice;
  /** Not needed while an agent is connected. */
  unlessAgent?: boolean;
}

/** The index of the worker's next action after this one, or -1. */
function nextIndex({ status, steps }: Run, worker: string, after = -1): number {
  return status.actions.findIndex(
    (each, index) =>
      index > after &&
      each.worker === worker &&
      isOpen(each) &&
      (!each.cleanup || status.failure) &&
      steps[index]?.action.if !== false,
  );
}

const runsOnAgent = (run: Run, index: number): boolean =>
  index >= 0 && !run.steps[index]?.definition.onServer && !isInInstaller(run.contextAt(index).action);

const isUnconfirmed = (run: Run, name: string): boolean =>
  awaitsConfirmation(run, run.status.workers[name] as WorkerStatus);

/** Whether a netboot should lead into the agent now, also one that a `power` action causes. */
export function bootsAgent(run: Run, name: string): boolean {
  if (isUnconfirmed(run, name)) return false;
  const index = nextIndex(run, name);
  const isPower = run.status.actions[index]?.uses === 'power';
  return runsOnAgent(run, isPower ? nextIndex(run, name, index) : index);
}

function needOf(run: Run, name: string): PowerNeed | undefined {
  const bmc = run.machineOf(name).bmc;
  const index = bmc ? nextIndex(run, name) : -1;
  if (index < 0) return undefined;
  const context = run.contextAt(index);
  const { action, attempt, worker } = context;
  const agentFollows = runsOnAgent(run, nextIndex(run, name, index));
  if (action.uses === 'power' && attempt) {
    const { state, boot } = run.resolver(context).input() as { state: PowerOperation; boot?: BootDevice };
    const netboots = agentFollows && choosesBoot(bmc) && !state.endsWith('off');
    return { key: attempt.id, operation: state, boot: boot ?? (netboots ? 'network' : undefined) };
  }
  if (attempt || !runsOnAgent(run, index)) return undefined;

  const boot = choosesBoot(bmc) ? 'network' : undefined;
  const last = run.status.actions.findLast(({ worker, state }) => worker === name && state === 'success');
  const needsBoot = !worker.started || (worker.leftBootId && last?.uses === 'power-off');
  // A machine that has already run an action waits until its next one is due. The others all start at once.
  if (needsBoot && (!last || run.current()?.index === index))
    return { key: `boot ${index}`, operation: 'cycle', boot, unlessAgent: true };
  // An installed OS is first in the boot order, so the next boot is set to the network before the reboot.
  if (action.uses === 'reboot' && agentFollows && boot && worker.started && !worker.leftBootId)
    return { key: `arm ${index}`, operation: 'arm', boot };
  return undefined;
}

export function powerNeed(run: Run, name: string): PowerNeed | undefined {
  const need = isUnconfirmed(run, name) ? undefined : needOf(run, name);
  return need?.key === run.status.workers[name]?.powered ? undefined : need;
}

/** Whether the action that the worker's agent asks for must wait for the BMC or for a confirmation. */
export function waitsForBmc(run: Run, name: string): boolean {
  if (isUnconfirmed(run, name)) return true;
  const { action, attempt, worker, index } = run.contextAt(nextIndex(run, name));
  const returns = action.uses === 'reboot' && runsOnAgent(run, nextIndex(run, name, index));
  const bmc = run.machineOf(name).bmc;
  if (attempt || !returns || !choosesBoot(bmc) || worker.powered === `arm ${index}`) return false;
  run.changed ||= !worker.started || Boolean(worker.leftBootId);
  Object.assign(worker, { started: true, leftBootId: undefined });
  return true;
}

interface PowerResult {
  /** `unconfirmed`: the machine was found running, and nothing was sent. */
  state: 'done' | 'failed' | 'unconfirmed';
  message: string;
  /** The machine was in the wanted state, and nothing was sent. */
  already?: boolean;
  /** The machine was seen to be off during the operation. */
  wasOff?: boolean;
}

export function powerDone(run: Run, hardwareId: string, key: string, result: PowerResult): void {
  const { state, message, already, wasOff } = result;
  const ok = state === 'done';
  const [name, worker] = Object.entries(run.status.workers).find(([, each]) => each.hardwareId === hardwareId) ?? [];
  const need = name ? powerNeed(run, name) : undefined;
  if (!name || !worker || need?.key !== key) return;
  const context = run.contextAt(nextIndex(run, name));
  if (wasOff || worker.started) worker.vacant = true;
  if (state === 'unconfirmed') {
    askForConfirmation(run, worker);
  } else if (context.attempt) {
    // Its agent is gone, so its silence must not count.
    if (need.operation !== 'on') Object.assign(worker, { started: undefined, leftBootId: undefined });
    if (ok) succeed(run, context, message);
    else failAttempt(run, context, { state: 'failed', reason: 'action-failed', message });
    const hasNetbooted = ok && !need.operation.endsWith('off') && (need.boot ?? 'network') === 'network';
    if (hasNetbooted && (need.operation === 'cycle' || !already)) worker.powered = `boot ${nextIndex(run, name)}`;
  } else if (ok) {
    worker.powered = key;
    run.note('powered', `${worker.hardware}: ${message}`);
  } else {
    finish(run, 'failed', 'power-failed', `${worker.hardware} could not be netbooted: ${message}`);
  }
  settle(run);
}
