import { randomBytes } from 'node:crypto';
import { formatError, type IngotError } from '../../contract/schema/errors.ts';
import type { Job } from '../../contract/schema/fleet.ts';
import { isFinished, type WorkflowSpec } from '../../contract/schema/workflow.ts';
import { scopeOfToken } from '../../platform/access/tokens.ts';
import { type Queryable, type Transaction, withScope } from '../../platform/db/database.ts';
import { onRefusal } from '../../platform/db/errors.ts';
import { addEvent } from '../../platform/records/events.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { storeSpec } from '../../platform/records/write.ts';
import type { HardwareRow } from '../hardware/index.ts';
import { createWorkflow, type Planning, type WorkflowOutcome, workflowOutcomes } from '../workflows/index.ts';

/** One transaction starts no more: PostgreSQL slows down for all when one has over 64 savepoints. */
export const MAX_STARTS = 50;

/** A workflow that failed can be retried by hand, so only success is final. */
const isFollowed = ({ state, workflowId, awaitsConfirmation = false }: Job): boolean =>
  workflowId !== undefined && (state === 'running' || state === 'failed' || awaitsConfirmation);

export function outcomesOf(db: Queryable, jobs: Job[]): Promise<Map<string, WorkflowOutcome>> {
  return workflowOutcomes(
    db,
    jobs.filter(isFollowed).flatMap(({ workflowId }) => workflowId ?? []),
  );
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
export function followed<J extends Job>(
  before: J,
  outcomes: Map<string, WorkflowOutcome>,
  refused: 'failed' | 'skipped',
): J {
  if (!isFollowed(before)) return before;
  const outcome = outcomes.get(before.workflowId ?? '');
  if (!outcome && before.state !== 'running') return before;
  const job = { ...before, awaitsConfirmation: undefined };
  if (!outcome) return { ...job, state: 'failed', message: 'its workflow was deleted' };
  const { state, reason, message, awaitsConfirmation: awaits } = outcome;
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

/** Gives the job its workflow. A refusal changes nothing, fails the job and goes to `refused`, which may throw. */
export async function startJob<J extends Job>(
  tx: Transaction,
  planning: Planning,
  owner: { noun: string; name: string; startedBy?: string },
  job: J,
  spec: Omit<WorkflowSpec, 'hardware'>,
  refused?: (error: IngotError) => void,
): Promise<J> {
  const request = {
    name: `${`${owner.name}-${job.hardware}`.slice(0, 190)}-${randomBytes(4).toString('hex')}`,
    labels: { [owner.noun]: owner.name },
    spec: { ...spec, hardware: job.hardwareId },
  };
  const earlier = job.workflow === undefined ? undefined : [...(job.earlier ?? []), job.workflow];
  return createWorkflow(withScope(tx, await scopeOfToken(tx, owner.startedBy)), planning, request).then(
    ({ id, name }): J => ({ ...job, state: 'running', workflow: name, workflowId: id, earlier, message: undefined }),
    onRefusal((error): J => {
      refused?.(error);
      return { ...job, state: 'failed', message: formatError(error) };
    }),
  );
}

/** What was under way in the backup may have been finished since, and must not be done again unasked. */
export async function pauseAfterRestore(tx: Transaction, kind: Kind, rows: Row<{ paused?: boolean }>[]): Promise<void> {
  for (const row of rows) {
    await storeSpec(tx, kind, row, { paused: true });
    await addEvent(tx, kind, row, 'paused', 'paused, because the database was restored');
  }
}
