import type { Action, DiskPin, Result } from '../../contract/protocol/wire.ts';
import { mapById } from '../../contract/schema/collections.ts';
import { staleness } from '../../contract/schema/project-use.ts';
import { isFinished, type Progress } from '../../contract/schema/workflow.ts';
import { transactionBatcher } from '../../platform/db/batches.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import type { Batcher } from '../../platform/system/batcher.ts';
import { type Agent, agentsOf, type Credential } from '../agents/index.ts';
import { blockerOf, type HardwareRow, lacksBoundTpm, readHardware } from '../hardware/index.ts';
import { refuseOutdated } from './outdated.ts';
import { lockRuns, saveRuns, workflowIdOf } from './runs.ts';
import { type AgentMachine, dispatch, findAttempt, noticeBoot, recordPins, recordResult } from './state/agent.ts';
import { expire } from './state/control.ts';
import type { Run } from './state/run.ts';

/** An agent's state, and what it has to report. */
export interface AgentRequest
  extends Pick<AgentMachine, 'hardwareId' | 'bootId' | 'actions' | 'reportUrls' | 'bootUrls'> {
  credential?: Credential;
  /** The endorsement keys that it has proved. */
  tpmKeys?: string[];
  /** It asks for an action. */
  ready: boolean;
  /** The id of the attempt that it runs. */
  running?: string;
  result?: Result;
  progress?: Progress;
  pins?: DiskPin[];
}

interface AgentReply {
  /** A later boot of this machine has connected, or its record is gone. */
  replaced?: boolean;
  /** Its credential has ended, because its project has released the machine. */
  stale?: boolean;
  /** The machine is bound to a TPM that this agent has not proved. */
  otherTpm?: boolean;
  stop?: string;
  action?: Action;
}

interface Change {
  workflowId: string;
  apply(run: Run): void;
  /** Why the machine did not boot, in case a deadline has passed. */
  explanation?: string;
}

function replyTo(
  request: AgentRequest,
  row: HardwareRow | undefined,
  agent: Agent | undefined,
  runs: Map<string, Run>,
  active: Run | undefined,
): AgentReply {
  const { hardwareId, bootId, result, running, pins } = request;
  if (!row || agent?.bootId !== bootId) return { replaced: true };
  // A stream stays open for a moment after its credential has ended, which would be enough to report a wipe.
  if (request.credential && staleness(row.status, request.credential)) return { stale: true };
  if (lacksBoundTpm(row.spec.tpmKey, request.tpmKeys)) return { otherTpm: true };
  const machine: AgentMachine = {
    ...request,
    blocker: blockerOf(row, 'start-workflow'),
    installed: row.status.installed,
    pins: row.status.pins ?? [],
    disks: row.spec.disks ?? [],
    diskSizes: row.status.inventory?.disks.map(({ size }) => size) ?? [],
  };

  if (active) noticeBoot(active, machine);
  const mentioned = result?.attemptId ?? running;
  const run = runs.get(workflowIdOf(mentioned) ?? '');
  if (run && pins) recordPins(run, hardwareId, pins);
  if (run && result) recordResult(run, hardwareId, result, request.progress);
  // In reply to a result, `stop` prevents the reboot of an attempt that was cancelled in the meantime.
  const state = run && mentioned && findAttempt(run, hardwareId, mentioned)?.attempt.state;
  return {
    stop: state === 'running' || state === 'success' ? undefined : mentioned,
    action: request.ready && active && !blockerOf(row, 'run-action') ? dispatch(active, machine) : undefined,
  };
}

async function transition(tx: Transaction, items: (AgentRequest | Change)[]): Promise<AgentReply[]> {
  const requests = items.filter((item) => 'hardwareId' in item);
  const changes = items.filter((item) => 'workflowId' in item);
  const hardwareIds = requests.map(({ hardwareId }) => hardwareId);
  const mentioned = requests.flatMap(({ result, running }) => workflowIdOf(result?.attemptId ?? running) ?? []);
  const locked = await lockRuns(tx, [...changes.map(({ workflowId }) => workflowId), ...mentioned], hardwareIds);
  // Read after the locks, so that a boot id is never older than an attempt that was given to a later boot.
  const agents = await agentsOf(tx, hardwareIds);
  const machines = mapById(await readHardware(tx, hardwareIds));

  const runs = mapById(locked);
  const active = new Map<string, Run>();
  for (const run of locked) {
    expire(run, changes.find(({ workflowId, explanation }) => explanation && workflowId === run.id)?.explanation);
    if (!isFinished(run.status.state)) for (const hardwareId of run.hardwareIds) active.set(hardwareId, run);
  }
  // Changes come first, so that no action is dispatched in the batch that cancels its workflow.
  for (const { workflowId, apply } of changes) {
    const run = runs.get(workflowId);
    if (run) apply(run);
  }
  const ready = requests.flatMap(({ ready, hardwareId }) => (ready && machines.get(hardwareId)) || []);
  await refuseOutdated(tx, ready, active);
  const replies = items.map((item) =>
    'hardwareId' in item
      ? replyTo(item, machines.get(item.hardwareId), agents.get(item.hardwareId), runs, active.get(item.hardwareId))
      : {},
  );
  await saveRuns(tx, locked, new Set(hardwareIds));
  return replies;
}

/** Applies transitions to workflows. Nothing is answered before it is committed, and no state lives outside PostgreSQL. */
export class Engine {
  private readonly batcher: Batcher<AgentRequest | Change, AgentReply>;

  constructor(db: Database) {
    this.batcher = transactionBatcher(db, 2, transition);
  }

  contact(request: AgentRequest): Promise<AgentReply> {
    return this.batcher.add(request);
  }

  /** `apply` may run more than once. It does not run for a workflow that is gone, or is imported history. */
  async change(workflowId: string, apply: Change['apply'], explanation?: string): Promise<void> {
    await this.batcher.add({ workflowId, apply, explanation });
  }

  idle(): Promise<void> {
    return this.batcher.idle();
  }
}
