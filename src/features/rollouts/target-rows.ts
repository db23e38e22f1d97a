// The table of targets. Apart from `readTargets`, nothing here reads more than the targets that are at work.

import type { Target } from '../../contract/schema/rollout.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { MAX_NAMED } from '../jobs/index.ts';

export interface Placed {
  /** Its place in the rollout's list. */
  position: number;
  target: Target;
}

const MAY_START = "rollout_id = $1 and state = 'waiting' and not awaits_confirmation";
/** How far down the list to look for a domain with room, before each domain is asked for its first target. */
const NEAR = 32;

/** The whole lists, by the id of their rollout. */
export async function readTargets(db: Queryable, rolloutIds: string[]): Promise<Map<string, Target[]>> {
  const rows = await db.query<{ id: string; targets: Target[] }>(
    `select rollout_id as id, json_agg(target order by position) as targets from rollout_targets
     where rollout_id = any($1) group by rollout_id`,
    [rolloutIds],
  );
  return new Map(rows.map(({ id, targets }) => [id, targets]));
}

export async function writeTargets(tx: Transaction, rolloutId: string, changed: Placed[]): Promise<void> {
  if (changed.length === 0) return;
  await tx.query(
    `insert into rollout_targets (rollout_id, position, target)
     select $1, position, target from jsonb_to_recordset($2) as t (position integer, target jsonb)
     on conflict (rollout_id, position) do update set target = excluded.target`,
    [rolloutId, JSON.stringify(changed)],
  );
  tx.notify('Rollout', rolloutId);
}

/** The targets of these workflows, or else all whose workflow may still change them. */
export function followedTargets(db: Queryable, rolloutId: string, workflowIds?: string[]): Promise<Placed[]> {
  if (workflowIds) {
    // Fenced off, so that the planner cannot choose to walk the rollout's list.
    const sql = `with named as materialized (select rollout_id, position, target from rollout_targets where workflow_id = any($2))
      select position, target from named where rollout_id = $1`;
    return db.query(sql, [rolloutId, workflowIds]);
  }
  return db.query(
    `select position, target from rollout_targets where rollout_id = $1 and state in ('running', 'failed') and workflow_id is not null
     union all select position, target from rollout_targets
     where rollout_id = $1 and awaits_confirmation and state = 'waiting' and workflow_id is not null`,
    [rolloutId],
  );
}

/** The first targets that may start, whatever their domains. */
export function waitingTargets(db: Queryable, rolloutId: string, limit: number): Promise<Placed[]> {
  const sql = `select position, target from rollout_targets where ${MAY_START} order by position limit $2`;
  return db.query(sql, [rolloutId, limit]);
}

/** The first target that may start, in a domain where fewer than `maxPerDomain` run. */
export async function firstWithRoom(
  db: Queryable,
  rolloutId: string,
  maxPerDomain: number,
): Promise<Placed | undefined> {
  const among = async (candidates: string): Promise<Placed | undefined> => {
    const [first] = await db.query<Placed>(
      `with recursive candidates as (${candidates}) select position, target from candidates where domain not in (
         select domain from rollout_targets where rollout_id = $1 and state = 'running' group by domain having count(*) >= $2)
       order by position limit 1`,
      [rolloutId, maxPerDomain],
    );
    return first;
  };
  const waiting = `select domain, position, target from rollout_targets where ${MAY_START}`;
  return (
    (await among(`${waiting} order by position limit ${NEAR}`)) ??
    among(`(${waiting} order by domain, position limit 1) union all select next.* from candidates c,
      lateral (${waiting} and domain > c.domain order by domain, position limit 1) next`)
  );
}

/** How many targets have failed, other than those of the `tolerated` machines. */
export async function countFailures(db: Queryable, rolloutId: string, tolerated: string[] = []): Promise<number> {
  const [row] = await db.query<{ count: number }>(
    "select count(*)::int from rollout_targets where rollout_id = $1 and state = 'failed' and target->>'hardwareId' <> all($2)",
    [rolloutId, tolerated],
  );
  return row?.count ?? 0;
}

/** The first few targets that wait for confirmation. */
export async function firstUnconfirmed(db: Queryable, rolloutId: string): Promise<Target[]> {
  const sql =
    'select target from rollout_targets where rollout_id = $1 and awaits_confirmation order by position limit $2';
  return (await db.query<Placed>(sql, [rolloutId, MAX_NAMED])).map(({ target }) => target);
}
