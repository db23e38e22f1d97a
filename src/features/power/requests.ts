import { randomUUID } from 'node:crypto';
import type { PowerRequestView } from '../../contract/schema/bmc.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { addEvents, lastEvents } from '../../platform/records/events.ts';
import { markSwitchingOff } from '../hardware/index.ts';
import { expire, powerDone, saveRuns, WORK_TOPIC } from '../workflows/index.ts';
import { cutsPower, type Locked } from './machines.ts';
import { noteOutcome } from './results.ts';
import type { Ending, PowerRequest, Progress } from './steps.ts';

/** The topic of hints that a machine's BMC has something to do. */
export const POWER_TOPIC = 'power';
const KEPT = 10;

export interface Pending {
  id: string;
  request: PowerRequest;
  progress: Progress;
  isDue: boolean;
  created_at: Date;
}

/** Call it after a change to `holds`. The mark keeps claims and the engine away from these locked machines. */
export async function updateSwitchingOff(tx: Transaction, hardwareIds: string[]): Promise<void> {
  const sql = 'select hardware_id as id from power_requests where hardware_id = any($1) and holds';
  const holding = await tx.query<{ id: string }>(sql, [hardwareIds]);
  await markSwitchingOff(
    tx,
    hardwareIds,
    holding.map(({ id }) => id),
  );
}

/** After a restore. What was due in the backup may have been done since. */
export async function dropAllRequests(tx: Transaction): Promise<void> {
  const dropped = await tx.query<{ id: string }>('delete from power_requests returning hardware_id as id');
  await updateSwitchingOff(
    tx,
    dropped.map(({ id }) => id),
  );
  await tx.query('delete from power_reviews');
}

export interface NewRequest {
  id: string;
  hardwareId: string;
  request: PowerRequest;
}

export async function addRequests(tx: Transaction, requests: NewRequest[]): Promise<void> {
  const rows = requests.map((each) => ({ ...each, holds: each.request.by === 'operator' && cutsPower(each.request) }));

  await tx.query(
    `insert into power_requests (id, hardware_id, request, holds)
     select * from json_to_recordset($1) as r (id uuid, "hardwareId" uuid, request json, holds boolean)`,
    [JSON.stringify(rows)],
  );
  const holding = rows.filter(({ holds }) => holds).map(({ hardwareId }) => hardwareId);
  if (holding.length > 0) await updateSwitchingOff(tx, holding);
  for (const { hardwareId } of rows) tx.notify(POWER_TOPIC, hardwareId);
}

export function addRequest(tx: Transaction, hardwareId: string, request: PowerRequest): Promise<void> {
  return addRequests(tx, [{ id: randomUUID(), hardwareId, request }]);
}

export async function firstPending(db: Queryable, hardwareId: string): Promise<Pending | undefined> {
  const [row] = await db.query<Pending>(
    `select id, request, progress, due_at <= now() as "isDue", created_at from power_requests
     where hardware_id = $1 and state = 'pending' order by seq limit 1`,
    [hardwareId],
  );
  return row;
}

/** An operator's last requests, newest first. */
export function listRequests(db: Queryable, hardwareId: string): Promise<PowerRequestView[]> {
  return db.query(
    `select id, request->>'operation' as operation, state, message from power_requests
     where hardware_id = $1 and request->>'by' = 'operator' order by seq desc`,
    [hardwareId],
  );
}

/** A recheck that finds nothing to do, or the same trouble again, is not news. */
async function isNews(tx: Queryable, id: string, { by }: PowerRequest, { state, already }: Ending): Promise<boolean> {
  if (state === 'lapsed' || (state === 'unconfirmed' && by === 'workflow')) return false;
  if (by !== 'reconciler') return true;
  if (state === 'done') return !already;
  return (await lastEvents(tx, id, 1))[0]?.type !== 'power-failed';
}

export async function endRequest(
  tx: Transaction,
  { facts, row, run }: Locked,
  pending: Pending,
  ending: Ending,
): Promise<void> {
  const { request, progress } = pending;
  const { state, already, started } = ending;
  const next = `. To stop it, run: ingot hardware power ${request.operation} ${facts.name}`;
  const message = ending.message + (state === 'unconfirmed' ? next : '');
  const ended = await tx.query(
    `update power_requests set state = $2, message = $3, holds = false where id = $1 and state = 'pending' returning 1`,
    [pending.id, state === 'done' ? state : 'failed', message],
  );
  if (ended.length === 0) return;
  if (row.switchingOff) await updateSwitchingOff(tx, [row.id]);
  await noteOutcome(tx, facts, pending, { state, message });
  await tx.query(
    `delete from power_requests where hardware_id = $1 and state <> 'pending' and id not in (
       select id from power_requests where hardware_id = $1 and request->>'by' = 'operator' order by seq desc limit ${KEPT})`,
    [facts.id],
  );
  if (await isNews(tx, facts.id, request, ending)) {
    const who = {
      operator: 'an operator',
      workflow: run?.name ?? 'a workflow',
      reconciler: 'the reconciler',
      wipe: 'the reconciler',
    };
    const type = state !== 'done' ? 'power-failed' : started ? 'powered-on' : 'powered';
    const text = `${message} (${request.operation}, for ${who[request.by]})`;
    await addEvents(tx, [{ kind: 'Hardware', recordId: facts.id, name: facts.name, type, message: text }]);
  }
  if (run && run.id === request.workflowId && state !== 'lapsed') {
    expire(run);
    powerDone(run, facts.id, request.key ?? '', {
      state,
      message,
      already,
      wasOff: progress.stopped || progress.started,
    });
    await saveRuns(tx, [run]);
  }
  // A routine check that found the machine off wakes nobody.
  if (cutsPower(request) && (row.switchingOff || request.by !== 'reconciler' || !already))
    for (const topic of [WORK_TOPIC, 'Hardware']) tx.notify(topic, facts.id);
}
