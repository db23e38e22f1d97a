import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { formatError, IngotError } from '../../contract/schema/errors.ts';
import type { Job } from '../../contract/schema/fleet.ts';
import { asStored } from '../../contract/schema/stored.ts';
import { isFinished, type Reason, type WorkflowSpec, type WorkflowState } from '../../contract/schema/workflow.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { applyInTransaction } from '../../platform/records/apply.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import type { WorkflowKind } from '../workflows/kind.ts';
import type { Planning } from '../workflows/planning.ts';

/** What claims and rollouts need to make workflows. */
export interface Workshop {
  workflows: WorkflowKind;
  planning: Planning;
}

/** One transaction starts no more: PostgreSQL slows down for all when one has over 64 savepoints. */
export const MAX_STARTS = 50;

interface Outcome {
  state: WorkflowState;
  reason: Reason | null;
  message: string;
  awaits: boolean;
}

/** By the workflow's id. */
export type Outcomes = Map<string, Outcome>;

/** A workflow that failed can be retried by hand, so only success is final. */
const isFollowed = ({ state, workflowId, awaitsConfirmation = false }: Job): boolean =>
  workflowId !== undefined && (state === 'running' || state === 'failed' || awaitsConfirmation);

export async function outcomesOf(db: Queryable, jobs: Job[]): Promise<Outcomes> {
  const ids = jobs.filter(isFollowed).map(({ workflowId }) => workflowId);
  if (ids.length === 0) return new Map();
  const rows = await db.query<Outcome & { id: string }>(
    `select id, state, status->>'reason' as reason, status->>'message' as message,
       status->'awaitingConfirmation' is not null as awaits from workflows where id = any($1)`,
    [ids],
  );
  return new Map(rows.map((row) => [row.id, row]));
}

/** A job that gets no workflow until a person confirms it. That is no failure, however long it takes. */
export const unconfirmed = <J extends Job>(job: J): J => ({
  ...job,
  state: 'waiting',
  awaitsConfirmation: true,
  message: 'waiting for confirmation: it may be running a system of its own',
});

export const mayStart = ({ state, awaitsConfirmation }: Job): boolean => state === 'waiting' && !awaitsConfirmation;

/** The job as its workflow stands. `refused` is its state if the machine was protected or installed before it began. */
export function followed<J extends Job>(before: J, outcomes: Outcomes, refused: 'failed' | 'skipped'): J {
  if (!isFollowed(before)) return before;
  const outcome = outcomes.get(before.workflowId ?? '');
  if (!outcome && before.state !== 'running') return before;
  const job = { ...before, awaitsConfirmation: undefined };
  if (!outcome) return { ...job, state: 'failed', message: 'its workflow was deleted' };
  const { state, reason, message, awaits } = outcome;
  if (state === 'success') return { ...job, state, message: undefined };
  if (!isFinished(state)) return { ...job, state: 'running', message, awaitsConfirmation: awaits || undefined };
  // A later try that could not start still names the earlier workflow, and has its own reason.
  if (job.state === 'failed') return job;
  if (reason === 'unconfirmed') return unconfirmed(job);
  return { ...job, state: reason === 'refused' ? refused : 'failed', message };
}

/** A job from an exported record. Its workflow is history, under another id. */
export function imported<J extends Job>(job: J, hardwareId: string): J {
  const carried = { ...job, hardwareId, workflowId: undefined };
  if (job.awaitsConfirmation) return unconfirmed(carried);
  return job.state === 'running'
    ? { ...carried, state: 'failed', message: 'it was unfinished when it was exported' }
    : carried;
}

/** Whether all that is on the machine's disk was put there by one of this job's tries. */
export const holdsOwnWork = ({ status }: HardwareRow, { workflow, earlier = [] }: Job): boolean =>
  status.installed !== undefined && [workflow, ...earlier].includes(status.installed.workflow);

/** Gives the job its workflow. A refusal changes nothing, fails the job and goes to `onRefusal`, which may throw. */
export async function startJob<J extends Job>(
  tx: Transaction,
  { workflows }: Workshop,
  owner: { noun: string; name: string; startedBy?: string },
  job: J,
  spec: Omit<WorkflowSpec, 'hardware'>,
  onRefusal?: (error: IngotError) => void,
): Promise<J> {
  const metadata = {
    name: `${`${owner.name}-${job.hardware}`.slice(0, 190)}-${randomBytes(4).toString('hex')}`,
    labels: { [owner.noun]: owner.name },
  };
  await tx.query('savepoint job');
  try {
    const { id, name } = await applyInTransaction(
      tx,
      workflows,
      {
        metadata,
        spec: { ...spec, hardware: job.hardwareId },
      },
      owner.startedBy,
    );
    await tx.query('release savepoint job');
    const earlier = job.workflow === undefined ? undefined : [...(job.earlier ?? []), job.workflow];
    return { ...job, state: 'running', workflow: name, workflowId: id, earlier, message: undefined };
  } catch (error) {
    // A lost database or a missing key is this replica's trouble, and not the machine's.
    if (!(error instanceof IngotError) || error.cause || error.code === 'failed') throw error;
    onRefusal?.(error);
    await tx.query('rollback to savepoint job; release savepoint job');
    return { ...job, state: 'failed', message: formatError(error) };
  }
}

type Status = { state: string; message: string };

/** Whether two values would be stored alike. */
export const isSame = (a: object, b: object): boolean => isDeepStrictEqual(asStored(a), asStored(b));

export function note(tx: Transaction, kind: Kind, { id, name }: Row, type: string, message: string): Promise<void> {
  tx.changed(kind.schema.kind, id);
  return addEvents(tx, [{ kind: kind.schema.kind, recordId: id, name, type, message }]);
}

/** Stores the status of a locked row. A change of state is an event. */
export async function storeStatus(
  tx: Transaction,
  kind: Kind,
  row: Row<unknown, Status>,
  status: Status,
): Promise<void> {
  if (isSame(row.status, status)) return;
  await tx.query(`update ${kind.table} set status = $2, updated_at = now() where id = $1`, [
    row.id,
    JSON.stringify(status),
  ]);
  tx.changed(kind.schema.kind, row.id);
  if (status.state !== row.status.state) await note(tx, kind, row, status.state, status.message);
}

/** Stores what a verb changes in the spec of a locked row. */
export async function storeSpec<R extends Row<object>>(
  tx: Transaction,
  kind: Kind,
  row: R,
  fields: Partial<R['spec']>,
): Promise<R> {
  const spec = { ...row.spec, ...fields };
  if (isSame(row.spec, spec)) return row;
  await tx.query(`update ${kind.table} set spec = $2, revision = revision + 1, updated_at = now() where id = $1`, [
    row.id,
    JSON.stringify(spec),
  ]);
  tx.changed(kind.schema.kind, row.id);
  return { ...row, spec, revision: row.revision + 1 };
}
