import type { AuditEntry } from '../../contract/schema/access.ts';
import type { PowerResults } from '../../contract/schema/bmc.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Database, Queryable, Transaction } from '../../platform/db/database.ts';
import { routineFailures, setPowerFailure } from '../bmc/index.ts';
import { allows } from '../hardware/index.ts';
import type { Facts } from './machines.ts';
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
  await setPowerFailure(tx, machine.id, state === 'done' ? null : `power ${operation}: ${message}`, by);
}

/** Clears the failed routine checks of machines whose power is no longer maintained. */
export async function forgetStaleFailures(db: Database): Promise<void> {
  const failed = await routineFailures(db);
  const sql = `select id from hardware where id = any($1) and not (wanted_power is not null and ${allows('maintain-power')})`;
  for (const { id } of failed.length > 0 ? await db.query<{ id: string }>(sql, [failed]) : [])
    await db.transaction((tx) => setPowerFailure(tx, id, null, 'reconciler'));
}

/** By audit entry. A power action goes on after its request has ended, so its results are stored apart. */
export async function powerOutcomes(db: Queryable, ids: string[]): Promise<Map<string, AuditEntry['records']>> {
  const rows = await db.query<Pick<AuditEntry, 'records'> & { id: string }>(
    `select audit_id as id, json_agg(json_build_object('kind', 'Hardware', 'name', name, 'result', state, 'message', message)
       order by state = 'done', name) as records
     from power_outcomes where audit_id = any($1) group by audit_id`,
    [ids],
  );
  return new Map(rows.map(({ id, records }) => [id, records]));
}
