import { randomBytes, randomUUID } from 'node:crypto';
import type { Exchange } from '../../contract/schema/hardware-check.ts';
import { prepared, type Queryable } from '../../platform/db/database.ts';
import { ignoreDeleted } from '../../platform/db/errors.ts';
import type { CheckState } from './stages.ts';

const MAX_EXCHANGES = 5000;

export interface CheckRow {
  id: string;
  hardwareId: string;
  version: number;
  state: CheckState;
  cancelled: boolean;
  salt: string;
  startedAt: Date;
  hasEnded: boolean;
  now: Date;
}

export async function readCheck(db: Queryable, hardwareId: string): Promise<CheckRow | undefined> {
  const sql = `select id, hardware_id as "hardwareId", version, state, cancelled, salt, started_at as "startedAt",
    due_at is null as "hasEnded", clock_timestamp() as now from hardware_checks where hardware_id = $1`;
  return (await db.query<CheckRow>(sql, [hardwareId]))[0];
}

/** Replaces the last check of a machine that the caller has locked. Returns the new one's id. */
export async function addCheck(tx: Queryable, hardwareId: string, state: CheckState): Promise<string> {
  const id = randomUUID();
  await tx.query('delete from hardware_checks where hardware_id = $1', [hardwareId]);
  await tx.query('insert into hardware_checks (id, hardware_id, state, salt) values ($1, $2, $3, $4)', [
    id,
    hardwareId,
    JSON.stringify(state),
    randomBytes(16).toString('hex'),
  ]);
  return id;
}

/** Returns false if another replica has taken this step. With a pause of null the check has ended. */
export async function saveCheck(db: Queryable, check: CheckRow, pauseMs: number | null = 0): Promise<boolean> {
  const sql = `update hardware_checks set state = $3, version = version + 1, due_at = now() + $4 * interval '1 ms'
    where id = $1 and version = $2 returning 1`;
  return (await db.query(sql, [check.id, check.version, JSON.stringify(check.state), pauseMs])).length > 0;
}

export async function cancelCheck(db: Queryable, hardwareId: string): Promise<void> {
  await db.query('update hardware_checks set cancelled = true where hardware_id = $1 and due_at is not null', [
    hardwareId,
  ]);
}

// A check that waits for a power request would only keep that request from the BMC.
const DUE = prepared(`
  select hardware_id as id, state->>'address' as bmc, false as routine from hardware_checks c where due_at <= now()
    and not exists (select from power_requests r where r.hardware_id = c.hardware_id and r.state = 'pending')
  order by due_at`);

export const dueChecks = (db: Queryable): Promise<{ id: string; bmc: string | null; routine: boolean }[]> =>
  db.query(DUE);

export async function addExchanges(db: Queryable, checkId: string, exchanges: Exchange[]): Promise<void> {
  const sql = `insert into check_exchanges (check_id, exchange)
    select $1, value from json_array_elements($2) with ordinality
    where (select count(*) from check_exchanges where check_id = $1) < $3 order by ordinality`;
  await db.query(sql, [checkId, JSON.stringify(exchanges), MAX_EXCHANGES]).catch(ignoreDeleted);
}

export async function readExchanges(db: Queryable, checkId: string): Promise<Exchange[]> {
  const sql = 'select exchange from check_exchanges where check_id = $1 order by seq';
  return (await db.query<{ exchange: Exchange }>(sql, [checkId])).map(({ exchange }) => exchange);
}
