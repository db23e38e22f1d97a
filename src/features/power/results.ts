import type { PowerResults } from '../../contract/schema/bmc.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Database, Queryable, Transaction } from '../../platform/db/database.ts';
import type { Facts } from './facts.ts';
import type { Ending, PowerRequest } from './steps.ts';

// What became of power requests: for each machine of an operator's action, and as a mark on a machine that needs attention.

export async function storeResults(tx: Transaction, { batch, items }: PowerResults): Promise<void> {
  await tx.query(
    `insert into power_results (audit_id, id, hardware_id, name, operation, state, message)
     select $1, * from json_to_recordset($2) as r (id uuid, "hardwareId" uuid, name text, operation text, state text, message text)`,
    [batch, JSON.stringify(items)],
  );
}

export async function readResults(db: Queryable, batch: number): Promise<PowerResults> {
  const items = await db.query<PowerResults['items'][number]>(
    `select id, hardware_id as "hardwareId", name, operation, state, message from power_outcomes
     where audit_id = $1 order by name`,
    [batch],
  );
  if (items.length === 0) throw new IngotError('not_found', `there is no power batch ${batch}`);
  return { batch, items };
}

export async function noteOutcome(
  tx: Transaction,
  machine: Facts,
  { id, request: { by, operation } }: { id: string; request: PowerRequest },
  { state, message }: Ending,
): Promise<void> {
  if (by === 'operator') {
    const values = [id, state === 'done' ? state : 'failed', message];
    await tx.query('update power_results set state = $2, message = $3 where id = $1', values);
  }
  // A workflow reports its own failures.
  if (state === 'lapsed' || (by === 'workflow' && state !== 'done')) return;
  // A routine check says nothing about a request that somebody made, so it neither clears nor replaces that failure.
  const changed = await tx.query(
    `update power set failure = $2::text, failure_by = case when $2::text is not null then $3::text end
     where hardware_id = $1 and failure is distinct from $2::text
       and ($3::text <> 'reconciler' or failure is null or failure_by = $3) returning 1`,
    [machine.id, state === 'done' ? null : `power ${operation}: ${message}`, by],
  );
  if (changed.length > 0) tx.changed('Hardware', machine.id);
}

/** The reconciler's failures on machines whose power it no longer keeps. */
export async function forgetStaleFailures(db: Database): Promise<void> {
  const rows = await db.query<{ id: string }>(
    `update power p set failure = null, failure_by = null from hardware h
     where h.id = p.hardware_id and p.failure_by = 'reconciler' and h.wanted_power is null returning h.id`,
  );
  for (const { id } of rows) db.changes.publish('Hardware', id);
}
