// What each machine's BMC last said.
import type { HardwareStatus } from '../../contract/schema/hardware.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { type HardwareRow, OBSERVED_TOPIC } from '../hardware/index.ts';

export type PowerStatus = NonNullable<HardwareStatus['power']>;

/** By the machine's id. What a BMC at an earlier address said is left out. */
export async function powerStatuses(
  db: Queryable,
  machines: Pick<HardwareRow, 'id' | 'spec'>[],
): Promise<Map<string, PowerStatus>> {
  const withBmc = machines.filter(({ spec }) => spec.bmc);
  if (withBmc.length === 0) return new Map();
  const rows = await db.query<{ id: string; power: PowerStatus }>(
    `select id, json_strip_nulls(json_build_object('state', state, 'at', asked_at, 'trouble', trouble, 'message', message,
       'failure', failure, 'cipherSuite', memory->'cipherSuite', 'fingerprint', memory->'fingerprint')) as power
     from unnest($1::uuid[], $2::text[]) as h (id, bmc) join power on hardware_id = id and address = bmc`,
    [withBmc.map(({ id }) => id), withBmc.map(({ spec }) => spec.bmc?.address)],
  );
  return new Map(rows.map(({ id, power }) => [id, { ...power, at: new Date(power.at).toISOString() }]));
}

/**
 * Stores why the last power request failed, or with null that it succeeded. A routine check says nothing about a
 * request that somebody made, so it neither clears nor replaces that failure.
 */
export async function setPowerFailure(
  tx: Transaction,
  hardwareId: string,
  failure: string | null,
  by: string,
): Promise<void> {
  const changed = await tx.query(
    `update power set failure = $2::text, failure_by = case when $2::text is not null then $3::text end
     where hardware_id = $1 and failure is distinct from $2::text
       and ($3::text <> 'reconciler' or failure is null or failure_by = $3) returning 1`,
    [hardwareId, failure, by],
  );
  if (changed.length > 0) tx.notify(OBSERVED_TOPIC, hardwareId);
}

/** The machines whose last routine check failed. */
export async function routineFailures(db: Queryable): Promise<string[]> {
  const rows = await db.query<{ id: string }>("select hardware_id as id from power where failure_by = 'reconciler'");
  return rows.map(({ id }) => id);
}
