import { randomUUID } from 'node:crypto';
import { choosesBoot } from '../../../contract/schema/bmc.ts';
import type { Inventory } from '../../../contract/schema/inventory.ts';
import type { WarmPoolSpec } from '../../../contract/schema/warm-pool.ts';
import { Parameters, type Queryable, type Transaction } from '../../../platform/db/database.ts';
import { addEvents } from '../../../platform/records/events.ts';
import type { Row } from '../../../platform/records/kind.ts';
import { inventoryColumn, labelCondition, meetsInventory } from '../../hardware/index.ts';
import { addRequests } from '../requests.ts';
import { dropMembers, recheckPower, STILL_FREE, WIPE_ID } from './membership.ts';
import type { Circumstances, Member, Step } from './review.ts';

// Reads and changes the machines of one pool.

export interface StoredPool {
  state: string;
  message: string;
  /** Why the last search found too few machines. */
  shortage?: string;
}
export type PoolRow = Row<WarmPoolSpec, StoredPool>;

export type Machine = Pick<Member, 'id' | 'name' | 'arch' | 'bmc'>;

/** By name. A machine that failed is left out once it may be tried again. */
export async function readMembers(db: Queryable, { id, spec: { selector } }: PoolRow): Promise<Member[]> {
  const sql = new Parameters();
  const rows = await db.query<Member & { inventory: Inventory | null }>(
    `select id, name, spec->>'arch' as arch, bmc, w.state, ${STILL_FREE} and ${labelCondition(selector, sql)} as belongs,
       g.stream_id is not null as "hasAgent", w.boot_image as "bootImage", w.started_at as "startedAt",
       w.due_at as "dueAt", w.reason, clock_timestamp() as now, ${inventoryColumn([selector])}
     from warm_machines w join hardware on id = w.hardware_id left join agents g on g.hardware_id = id
     where w.pool_id = ${sql.bind(id)} and ((w.state = 'failed') = false or (w.state = 'failed') = true and w.due_at > now())
     order by name`,
    sql.values,
  );
  return rows.map(({ inventory, ...member }) => ({
    ...member,
    belongs: member.belongs && meetsInventory(selector, inventory),
  }));
}

/**
 * Always by a power cycle, even if an agent is connected: that agent may be from an old boot image, or have run the
 * steps of someone who had the machine before.
 */
async function start(
  tx: Transaction,
  pool: PoolRow,
  machines: (Machine & { reason?: string })[],
  { waits, editions }: Circumstances,
): Promise<void> {
  const starts = machines.map(({ id, arch, bmc, reason }) => ({
    ...{ machine: id, key: randomUUID(), reason, netboots: choosesBoot({ address: bmc }) },
    image: editions.get(arch)?.digest ?? '',
  }));
  await tx.query(
    `insert into warm_machines (hardware_id, pool_id, state, wipe_id, start_id, boot_image, due_at, reason)
     select id, $2, 'powering', ${WIPE_ID}, key, image, now() + $3 * interval '1 ms', reason
     from json_to_recordset($1) as s (machine uuid, key uuid, image text, reason text) join hardware on id = machine
     on conflict (hardware_id) do update set (pool_id, state, wipe_id, start_id, boot_image, started_at, due_at, reason) =
       ($2, 'powering', excluded.wipe_id, excluded.start_id, excluded.boot_image, now(), excluded.due_at, excluded.reason)`,
    [JSON.stringify(starts), pool.id, waits.bootMs],
  );
  await addRequests(
    tx,
    starts.map(({ machine, key, netboots }) => ({
      ...{ id: key, hardwareId: machine },
      request: { by: 'warm-pool', key, operation: 'cycle', boot: netboots ? 'network' : undefined },
    })),
  );
}

function eventOf({ name: pool }: PoolRow, step: Step): { type: string; message: string } | undefined {
  if (step.do === 'start') {
    const message = step.reason ? `restarted by the warm pool ${pool}: ${step.reason}` : `joined the warm pool ${pool}`;
    return { type: 'warming', message };
  }
  if (step.do === 'mark' && step.state === 'failed')
    return { type: 'warm-failed', message: `set aside by the warm pool ${pool}: ${step.reason}` };
  return undefined;
}

/** The caller has locked the pool and these machines. */
export async function takeSteps(
  tx: Transaction,
  pool: PoolRow,
  steps: [Machine, Step][],
  circumstances: Circumstances,
): Promise<void> {
  const dropped = steps.flatMap(([{ id }, step]) => (step.do === 'drop' ? id : []));
  const started = steps.flatMap(([machine, step]) => (step.do === 'start' ? { ...machine, reason: step.reason } : []));
  const marked = steps.flatMap(([{ id }, step]) => (step.do === 'mark' ? { id, ...step } : []));
  if (dropped.length > 0) await dropMembers(tx, dropped);
  if (started.length > 0) await start(tx, pool, started, circumstances);
  if (marked.length > 0) {
    await tx.query(
      `update warm_machines w set state = m.state, due_at = now() + m."waitMs" * interval '1 ms', reason = coalesce(m.reason, w.reason)
       from json_to_recordset($1) as m (id uuid, state text, "waitMs" float8, reason text) where hardware_id = m.id`,
      [JSON.stringify(marked)],
    );
    await recheckPower(
      tx,
      marked.flatMap(({ id, state }) => (state === 'failed' ? id : [])),
    );
  }
  await addEvents(
    tx,
    steps.flatMap(([{ id, name }, step]) => {
      const event = eventOf(pool, step);
      return event ? { kind: 'Hardware', recordId: id, name, ...event } : [];
    }),
  );
}
