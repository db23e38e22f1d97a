import { idsOf } from '../../../contract/schema/collections.ts';
import { prepared, type Queryable, type Transaction } from '../../../platform/db/database.ts';
import { addEvents } from '../../../platform/records/events.ts';
import { allowsSql } from '../../hardware/index.ts';
import type { RequestResult } from '../steps.ts';

// Which machines a warm pool has, as power requests and claims see it. `w` is warm_machines, joined with hardware.

/**
 * `powering` lasts until the BMC has cycled the power. So any agent that is connected later is that of a new boot.
 * `refused`: the BMC did not, and the controller has yet to mark the machine as `failed`.
 */
export type MemberState = 'powering' | 'booting' | 'ready' | 'silent' | 'refused' | 'failed';

/** The topic of notifications that a machine of a warm pool needs a look. */
export const WARM_TOPIC = 'warm';

/** Why no warm pool may have a machine, in words for one and for many, with the SQL that tests it. */
export const OBSTACLES = [
  { words: ['boots its own file', 'boot their own files'], sql: "'agentless' = any(blockers)" },
  {
    words: ['is protected, cordoned, held or being checked', 'are protected, cordoned, held or being checked'],
    sql: `not (phase = 'available' and ${allowsSql('maintain-power')})`,
  },
  {
    words: ['has no BMC that can switch it off', 'have no BMC that can switch them off'],
    sql: "bmc is null or bmc ilike 'wol:%'",
  },
  { words: ['has spec.power set', 'have spec.power set'], sql: "spec->'power' is not null" },
  { words: ['has netboot disabled', 'have netboot disabled'], sql: "spec->'netboot'->>'enabled' = 'false'" },
  // If its netboot failed, its old system would start, and no pool may switch that off.
  {
    words: ['has not been wiped', 'have not been wiped'],
    sql: "status->'wipe'->>'state' is distinct from 'done' or status->>'unwiped' = 'true'",
  },
] as const;

/** An index into OBSTACLES, or null. */
export const OBSTACLE = `case ${OBSTACLES.map(({ sql }, at) => `when ${sql} then ${at}`).join(' ')} end`;

export const WIPE_ID = "coalesce(status->'wipe'->>'id', '')";

/** The machine has been free for the pool since it joined. */
export const STILL_FREE = `(${OBSTACLE} is null and w.wipe_id = ${WIPE_ID})`;

/** The pool wants the machine on. */
export const KEPT_ON = `w.state not in ('refused', 'failed') and ${STILL_FREE}`;

const WARMTH = prepared(`
  select id, w.state <> 'powering' and g.stream_id is not null as "isReady"
  from warm_machines w join hardware on id = w.hardware_id left join agents g using (hardware_id)
  where w.state <> 'failed' and ${KEPT_ON}`);

/** For each machine of a warm pool, by id: whether it waits in the agent now. */
export async function warmMachines(db: Queryable): Promise<Map<string, boolean>> {
  const rows = await db.query<{ id: string; isReady: boolean }>(WARMTH);
  return new Map(rows.map(({ id, isReady }) => [id, isReady]));
}

/** Makes the reconciler look at the power of these locked machines at once. */
export async function recheckPower(tx: Transaction, ids: string[]): Promise<void> {
  await tx.query('update power_reviews set due_at = now() where hardware_id = any($1)', [ids]);
  // Another pool may want them too.
  for (const id of ids) tx.notify('Hardware', id);
}

/** Takes locked machines out of their pools. */
export async function dropMembers(tx: Transaction, ids: string[]): Promise<void> {
  const dropped = await tx.query<{ id: string; name: string; pool: string }>(
    `delete from warm_machines w using hardware h, warm_pools p
     where w.hardware_id = any($1) and h.id = w.hardware_id and p.id = w.pool_id returning h.id, h.name, p.name as pool`,
    [ids],
  );
  await recheckPower(tx, idsOf(dropped));
  await addEvents(
    tx,
    dropped.map(({ id, name, pool }) => ({
      ...{ kind: 'Hardware', recordId: id, name },
      ...{ type: 'warm-ended', message: `left the warm pool ${pool}` },
    })),
  );
}

/** Stores how the power request with this key has ended. The pool's controller goes on from there. */
export async function noteStart(tx: Transaction, id: string, key: string, result: RequestResult): Promise<void> {
  const isDone = result.state === 'done';
  const [member] = await tx.query(
    `update warm_machines set state = $3, reason = coalesce($4, reason)
     where hardware_id = $1 and start_id = $2 and state = 'powering' returning 1`,
    [id, key, isDone ? 'booting' : 'refused', isDone ? null : result.message],
  );
  if (!member) return;
  if (result.state === 'obsolete') await dropMembers(tx, [id]);
  tx.notify(WARM_TOPIC, id);
}
