import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { idsOf } from '../../contract/schema/collections.ts';
import { isFinished, type WorkflowStatus } from '../../contract/schema/workflow.ts';
import { prepared, type Transaction } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import { isUuid } from '../../platform/records/store.ts';
import { stepsOf } from '../templates/index.ts';
import { storeHardwareUpdates } from './hardware-updates.ts';
import { withoutCopy } from './image-check.ts';
import { assignmentsOf } from './state/assignments.ts';
import { type LoadedPlan, Run, type WorkflowSecrets } from './state/run.ts';
import { revealPlan, type StoredPlan } from './stored-plan.ts';

/** The topic of notifications that a machine's agent has an action to start or to stop. */
export const WORK_TOPIC = 'work';

const LOCK = prepared(`
  select id, status, clock_timestamp() as now from workflows
  where id = any($1::uuid[] || array(select workflow_id from assignments where hardware_id = any($2))) and plan is not null
  order by id for no key update`);

const SAVE = prepared(`
  with saved as (
    update workflows w set state = s.state, status = s.status, updated_at = now()
    from json_to_recordset($1) as s (id uuid, state text, status json) where w.id = s.id and w.id = any($2)
  ), ended as (
    delete from assignments where workflow_id = any($3)
  )
  update assignments a
  set (boots_agent, wanted, expects_agent, attempt_id, probe, due_at, power) =
      (n.boots_agent, n.wanted, n.expects_agent, n.attempt_id, n.probe, n.due_at, n.power),
    progress = case when a.attempt_id = n.attempt_id then a.progress end
  from json_populate_recordset(null::assignments, $4) n where a.hardware_id = n.hardware_id and a.workflow_id = any($2)`);

const newPlanCache = (): LRUCache<string, LoadedPlan> => new LRUCache({ maxSize: 32 * 1024 * 1024 });

export function newRun(loaded: LoadedPlan, status: WorkflowStatus, now: Date): Run {
  const steps = status.directDownload ? loaded.steps.map(withoutCopy) : loaded.steps;
  const newAttemptId = (): string => `${loaded.plan.workflow.id}.${randomUUID().slice(-12)}`;
  return new Run({ ...loaded, steps }, status, now.getTime(), newAttemptId);
}

/** The workflow that an attempt belongs to. */
export function workflowIdOf(attemptId = ''): string | undefined {
  const [id = ''] = attemptId.split('.');
  return isUuid(id) ? id : undefined;
}

/** By the workflow's id. A plan never changes, so each replica caches it. */
async function loadPlans(tx: Transaction, ids: string[]): Promise<Map<string, LoadedPlan | undefined>> {
  const cache = tx.shared(newPlanCache);
  const plans = new Map(ids.map((id) => [id, cache.get(id)]));
  const missing = ids.filter((id) => !plans.get(id));
  if (missing.length === 0) return plans;
  const rows = await tx.query<StoredPlan & { id: string; secrets: WorkflowSecrets; size: number }>(
    'select id, plan, secrets, length(plan::text) + length(secrets::text) as size from workflows where id = any($1)',
    [missing],
  );
  for (const row of rows) {
    const plan = revealPlan(row);
    const loaded = { plan, steps: stepsOf(plan), secrets: row.secrets };
    plans.set(row.id, loaded);
    cache.set(row.id, loaded, { size: row.size });
  }
  return plans;
}

/**
 * Locks these workflows, and the unfinished ones of these machines. Time is the database's, so that replicas
 * whose clocks differ agree on every deadline. Throws a NewerPlan if this replica cannot read one of them.
 */
export async function lockRuns(tx: Transaction, workflowIds: string[], hardwareIds: string[] = []): Promise<Run[]> {
  const rows = await tx.query<{ id: string; status: WorkflowStatus; now: Date }>(LOCK, [workflowIds, hardwareIds]);
  const plans = await loadPlans(tx, idsOf(rows));
  // Each row reads the clock anew. With one time for all, no workflow starts before the report that allowed it.
  const now = new Date(rows.reduce((latest, row) => Math.max(latest, row.now.getTime()), 0));
  return rows.map(({ id, status }) => newRun(plans.get(id) as LoadedPlan, status, now));
}

/** A workflow as it is now, for reading only. Undefined if it is gone or has no plan. */
export async function readRun(tx: Transaction, id: string | undefined): Promise<Run | undefined> {
  const sql = 'select id, status, now() from workflows where id = $1 and plan is not null';
  const [row] = await tx.query<{ id: string; status: WorkflowStatus; now: Date }>(sql, [id]);
  const plan = row && (await loadPlans(tx, [row.id])).get(row.id);
  return plan && newRun(plan, row.status, row.now);
}

/** Gives the machines to a workflow that is new or retried. The caller has locked them and found them free. */
export async function assign(tx: Transaction, run: Run): Promise<void> {
  const assignments = assignmentsOf(run);
  await tx.query('insert into assignments select * from json_populate_recordset(null::assignments, $1)', [
    JSON.stringify(assignments),
  ]);
  for (const { hardware_id } of assignments) tx.notify('Hardware', hardware_id);
}

/** Stores the events and hardware updates of these runs. Agents in `answered` get a reply, and need no notification. */
export async function storeEffects(tx: Transaction, runs: Run[], answered?: Set<string>): Promise<void> {
  await addEvents(
    tx,
    runs.flatMap(({ id, name, events }) => events.map((event) => ({ kind: 'Workflow', recordId: id, name, ...event }))),
  );
  for (const run of runs) {
    await storeHardwareUpdates(tx, run);
    tx.notify('Workflow', run.id);
    for (const hardwareId of run.hardwareIds) {
      if (!answered?.has(hardwareId)) tx.notify(WORK_TOPIC, hardwareId);
      if (isFinished(run.status.state)) tx.notify('Hardware', hardwareId);
    }
  }
}

export async function saveRuns(tx: Transaction, runs: Run[], answered?: Set<string>): Promise<void> {
  const changed = runs.filter((run) => run.changed);
  if (changed.length === 0) return;
  await tx.query(SAVE, [
    JSON.stringify(changed.map(({ id, status }) => ({ id, state: status.state, status }))),
    idsOf(changed),
    idsOf(changed.filter(({ status }) => isFinished(status.state))),
    JSON.stringify(changed.flatMap(assignmentsOf)),
  ]);
  await storeEffects(tx, changed, answered);
}
