// What each machine's BMC last reported.

import type { PowerState } from '../../contract/schema/bmc.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import type { HardwareStatus } from '../../contract/schema/hardware.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { ignoreDeleted } from '../../platform/db/errors.ts';
import { type HardwareRow, OBSERVED_TOPIC } from '../hardware/index.ts';
import type { BmcError, DriverState } from './driver.ts';

interface Reading {
  state: PowerState;
  memory: DriverState;
}

export async function lastReading(db: Queryable, id: string, address: string): Promise<Reading | undefined> {
  const sql = 'select state, memory from power where hardware_id = $1 and address = $2';
  return (await db.query<Reading>(sql, [id, address]))[0];
}

export async function storeReading(
  db: Queryable,
  id: string,
  address: string,
  { state, memory }: Reading,
  error?: BmcError,
): Promise<void> {
  const sql = `insert into power (hardware_id, address, state, trouble, message, memory, asked_at)
    values ($1, $2, $3, $4, $5, $6, now()) on conflict (hardware_id) do update
    set (address, state, trouble, message, memory, asked_at) = ($2, $3, $4, $5, $6, now()),
      failure = case when power.address = $2 then power.failure end`;
  // A machine may be deleted in the middle of a call.
  await db
    .query(sql, [id, address, state, error?.trouble, error?.message, JSON.stringify(memory)])
    .catch(ignoreDeleted);
}

type PowerStatus = NonNullable<HardwareStatus['power']>;

/** By the machine's id. A reading from an earlier BMC address is left out. */
export async function powerStatuses(
  db: Queryable,
  machines: Pick<HardwareRow, 'id' | 'spec'>[],
): Promise<Map<string, PowerStatus>> {
  const withBmc = machines.filter(({ spec }) => spec.bmc);
  if (withBmc.length === 0) return new Map();
  const rows = await db.query<{ id: string; power: PowerStatus }>(
    `select id, json_strip_nulls(json_build_object('state', state, 'at', asked_at, 'trouble', trouble, 'message', message,
       'failure', failure, 'cipherSuite', memory->'cipherSuite', 'privilege', memory->'privilege', 'tls', memory->'tls',
       'fingerprint', memory->'fingerprint')) as power
     from unnest($1::uuid[], $2::text[]) as h (id, bmc) join power on hardware_id = id and address = bmc`,
    [idsOf(withBmc), withBmc.map(({ spec }) => spec.bmc?.address)],
  );
  return new Map(rows.map(({ id, power }) => [id, { ...power, at: new Date(power.at).toISOString() }]));
}

/**
 * Stores why the last power request failed, or with null that it succeeded. A routine check says nothing about a
 * request that somebody made, so it neither clears nor replaces that failure.
 */
export async function setPowerFailure(
  tx: Transaction,
  ids: string[],
  failure: string | null,
  by: string,
): Promise<void> {
  const changed = await tx.query<{ id: string }>(
    `update power set failure = $2::text, failure_by = case when $2::text is not null then $3::text end
     where hardware_id = any($1) and failure is distinct from $2::text
       and ($3::text <> 'reconciler' or failure is null or failure_by = $3) returning hardware_id as id`,
    [ids, failure, by],
  );
  for (const { id } of changed) tx.notify(OBSERVED_TOPIC, id);
}

/** The machines whose last routine check failed. */
export async function routineFailures(db: Queryable): Promise<string[]> {
  return idsOf(await db.query<{ id: string }>("select hardware_id as id from power where failure_by = 'reconciler'"));
}
