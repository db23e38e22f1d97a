import { counted } from '../../../contract/schema/fleet.ts';
import type { Inventory } from '../../../contract/schema/inventory.ts';
import { Parameters, type Queryable } from '../../../platform/db/database.ts';
import { inventoryColumn, labelCondition, meetsInventory } from '../../hardware/index.ts';
import type { Machine, PoolRow } from './members.ts';
import { OBSTACLE, OBSTACLES, WIPE_ID } from './membership.ts';

// Finds machines for a pool. It reads in the order of an index, and stops when it has enough.

const MAX_PAGE = 2000;
const IS_UNERASED = "(status->'wipe'->>'result' is distinct from 'full')";
const WITH_HISTORY = `hardware left join warm_machines w on w.hardware_id = id and w.wipe_id = ${WIPE_ID}`;

const NEW = 'w.hardware_id is null';
const RESTED = "(w.state = 'failed') = true and w.due_at <= now()";

type Found = Machine & { isUnerased: boolean; inventory: Inventory | null };

async function find(
  db: Queryable,
  { spec }: PoolRow,
  history: string,
  count: number,
  ids?: string[],
): Promise<Machine[]> {
  const found: Found[] = [];
  let last: Found | undefined;
  for (let limit = count; found.length < count; limit = Math.min(limit * 4, Math.max(count, MAX_PAGE))) {
    const sql = new Parameters();
    const conditions = [
      `phase = 'available' and not switching_off and ${OBSTACLE} is null and ${history}`,
      labelCondition(spec.selector, sql),
      ids && `id = any(${sql.bind(ids)})`,
      last && `(${IS_UNERASED}, name) > (${sql.bind(last.isUnerased)}, ${sql.bind(last.name)})`,
    ];
    const rows = await db.query<Found>(
      `select id, name, spec->>'arch' as arch, bmc, ${IS_UNERASED} as "isUnerased", ${inventoryColumn([spec.selector])}
       from ${WITH_HISTORY} where ${conditions.filter(Boolean).join(' and ')} order by ${IS_UNERASED}, name limit ${limit}`,
      sql.values,
    );
    found.push(...rows.filter(({ inventory }) => meetsInventory(spec.selector, inventory)));
    if (rows.length < limit) break;
    last = rows.at(-1);
  }
  return found.slice(0, count);
}

/** Up to `count` machines that the pool may take, among `ids` if given. Those that failed earlier come last. */
export async function findSpares(db: Queryable, pool: PoolRow, count: number, ids?: string[]): Promise<Machine[]> {
  const fresh = await find(db, pool, NEW, count, ids);
  return [...fresh, ...(await find(db, pool, RESTED, count - fresh.length, ids))];
}

/** Why the search has found no more. */
export async function describeShortage(db: Queryable, { id, spec }: PoolRow): Promise<string> {
  const sql = new Parameters();
  const rows = await db.query<{ obstacle: number | null; isTaken: boolean; count: number }>(
    `select ${OBSTACLE} as obstacle, w.pool_id is not null and not (${RESTED}) as "isTaken", count(*)::int
     from ${WITH_HISTORY} where phase = 'available' and ${labelCondition(spec.selector, sql)}
       and (w.pool_id is distinct from ${sql.bind(id)} or ${RESTED}) and not switching_off
     group by 1, 2 order by 1, 2`,
    sql.values,
  );
  const clauses = rows.map(({ obstacle, isTaken, count }) => {
    const other = isTaken
      ? ['belongs to another warm pool', 'belong to other warm pools']
      : ["fails the selector's inventory tests", "fail the selector's inventory tests"];
    const [one = '', many] = obstacle === null ? other : (OBSTACLES[obstacle]?.words ?? []);
    return counted(count, one, many);
  });
  return clauses.length > 0
    ? `of the other available machines, ${clauses.join(', ')}`
    : `no other machine is available${spec.selector ? ' and matches' : ''}`;
}
