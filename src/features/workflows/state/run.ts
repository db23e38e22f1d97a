import type { DiskPin, Erasure, RecoveryKey } from '../../../contract/protocol/wire.ts';
import type { Installation } from '../../../contract/schema/hardware.ts';
import type { ActionStatus, Attempt, WorkerStatus, WorkflowStatus } from '../../../contract/schema/workflow.ts';
import {
  type MachineView,
  type Outputs,
  type Plan,
  type PlanWorker,
  Resolver,
  type Secrets,
  type Step,
} from '../../templates/index.ts';

export interface WorkflowSecrets {
  params: Secrets;
  /** By worker: the token that its new system presents when it reports its first boot. */
  reportTokens: Record<string, string>;
  /** If the plan has an installer: the key from which each attempt's token is derived. */
  installerKey?: string;
}

/** The parts of a workflow that never change. */
export interface LoadedPlan {
  plan: Plan;
  steps: Step[];
  secrets: WorkflowSecrets;
}

/** A change that a transition makes to a Hardware record. It is stored in the same transaction. */
export type HardwareUpdate = { hardwareId: string } & (
  | { type: 'installed'; installation: Installation }
  | { type: 'erased' | 'overwriting' | 'writing' | 'untouched' }
  | { type: 'pins'; pins: DiskPin[] }
  | { type: 'erasures'; erasures: Erasure[] }
  | { type: 'recovery-key'; attemptId: string; recoveryKey: RecoveryKey }
);

/** One step of a run, with the status of its action and of its worker. */
export interface StepContext {
  index: number;
  step: Step;
  action: ActionStatus;
  worker: WorkerStatus;
  /** The attempt that is running. */
  attempt: Attempt | undefined;
}

/**
 * A workflow at one instant. The functions in this folder change its status and collect its effects. They do
 * no I/O and read no clock, so the same inputs always give the same result.
 */
export class Run {
  readonly events: { type: string; message: string }[] = [];
  readonly hardwareUpdates: HardwareUpdate[] = [];
  readonly plan: Plan;
  readonly steps: Step[];
  readonly secrets: WorkflowSecrets;
  changed = false;

  constructor(
    { plan, steps, secrets }: LoadedPlan,
    readonly status: WorkflowStatus,
    readonly now: number,
    /** Must never repeat, not even after the database was restored from a backup. */
    readonly newAttemptId: () => string,
  ) {
    this.plan = plan;
    this.steps = steps;
    this.secrets = secrets;
  }

  get id(): string {
    return this.plan.workflow.id;
  }

  get name(): string {
    return this.plan.workflow.name;
  }

  get hardwareIds(): string[] {
    return Object.values(this.status.workers).map(({ hardwareId }) => hardwareId);
  }

  /** The worker's machine as it was when the workflow was planned. */
  machineOf(worker: string): MachineView {
    return (this.plan.workers[worker] as PlanWorker).machine;
  }

  time(afterMs = 0): string {
    return new Date(this.now + afterMs).toISOString();
  }

  hasPassed(time: string | undefined): boolean {
    return time !== undefined && Date.parse(time) <= this.now;
  }

  note(type: string, message: string): void {
    this.changed = true;
    this.events.push({ type, message });
  }

  contextAt(index: number): StepContext {
    const step = this.steps[index] as Step;
    const action = this.status.actions[index] as ActionStatus;
    const last = action.attempts.at(-1);
    const worker = this.status.workers[step.worker] as WorkerStatus;
    return { index, step, action, worker, attempt: last?.state === 'running' ? last : undefined };
  }

  /** The action that runs or is next. A finished workflow has none. */
  current(): StepContext | undefined {
    const index = this.status.actions.findIndex(isOpen);
    return index < 0 ? undefined : this.contextAt(index);
  }

  resolver({ index, step }: StepContext): Resolver {
    const outputs = (): Outputs =>
      Object.fromEntries(this.status.actions.slice(0, index).map((action) => [action.name, action.outputs ?? {}]));
    return new Resolver(this.plan, step, () => this.secrets.params, outputs);
  }
}

/** Whether the action's agent has left the machine to a distribution's installer, which has not ended yet. */
export function isInInstaller({ attempts }: ActionStatus): boolean {
  const last = attempts.at(-1);
  return last?.state === 'running' && last.installer !== undefined;
}

export function isOpen({ state }: ActionStatus): boolean {
  return state === 'pending' || state === 'running';
}
