// Deletes old output and old workflows. The server's settings say when.

import { bmcUser } from '../../contract/protocol/actions/bmc-user.ts';
import { idsOf, unique } from '../../contract/schema/collections.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { deleteEvents } from '../../platform/records/events.ts';
import { deleteApplyHistory } from '../../platform/records/history.ts';
import { findHardware } from '../hardware/index.ts';

/** Deletes at most `limit` chunks of finished workflows' output that are older than `retentionMs`, and counts them. */
export async function pruneOutput(db: Queryable, retentionMs: number, limit: number): Promise<number> {
  const rows = await db.query(
    `delete from attempt_output where ctid = any(array(
       select ctid from attempt_output o where at < now() - $1 * interval '1 ms'
       and not exists (select from assignments a where a.workflow_id = o.workflow_id) order by at limit $2)) returning 1`,
    [retentionMs, limit],
  );
  return rows.length;
}

const CUTOFF = "now() - $1 * interval '1 ms'";

const OLDEST = `select id, seq, hardware_ids as machines, created_at < ${CUTOFF} as "isOld" from workflows
  where seq > $2 order by seq limit $3`;

// A release must find the BMC accounts that the owner's workflows made, so those stay until it has cleared them.
// It also asks who has run work on the machine, so each token's last workflow stays until then too.
const DELETE = `
  with installs as materialized (select hardware_ids, seq from workflows where name = any($3))
  delete from workflows where id = any(array(
    select id from workflows w where id = any($2) and state not in ('pending', 'running')
      and coalesce((status->>'finishedAt')::timestamptz, updated_at) < ${CUTOFF}
      and not exists (select from last_workflows where workflow_id = w.id offset 0)
      and not exists (select from installs i where i.seq <= w.seq and i.hardware_ids && w.hardware_ids)
      and not (plan is not null and hardware_ids && $5 and exists (
        select from json_array_elements(status->'actions') a where a->>'uses' = $4 and a->'attempts'->0 is not null))
      and not (plan is not null and hardware_ids && $5 and not (labels ? 'ingot/wipe' and status->>'startedBy' is null)
        and not exists (
          select from workflows l where l.hardware_ids @> w.hardware_ids and l.seq > w.seq and l.plan is not null
            and l.status->>'startedBy' is not distinct from w.status->>'startedBy' offset 0))
    for update of w skip locked))
  returning id`;

/**
 * Looks at `limit` workflows after the cursor `after`, and deletes those that ended over `retentionMs` ago, with their
 * output and events. A machine keeps its last workflow, the one that installed it, and all since that one. Returns the
 * next cursor, if older workflows may follow.
 */
export async function pruneWorkflows(
  tx: Transaction,
  retentionMs: number,
  limit: number,
  after = '0',
): Promise<string | undefined> {
  type Oldest = { id: string; seq: string; machines: string[]; isOld: boolean };
  const old = (await tx.query<Oldest>(OLDEST, [retentionMs, after, limit])).filter(({ isOld }) => isOld);
  if (old.length === 0) return undefined;
  const machines = await findHardware(tx, { ids: unique(old.flatMap((workflow) => workflow.machines)) });
  const installs = machines.flatMap(({ status }) => status.installed?.workflow ?? []);
  const values = [retentionMs, idsOf(old), installs, bmcUser.name, idsOf(machines)];
  const ids = idsOf(await tx.query<{ id: string }>(DELETE, values));
  await deleteEvents(tx, ids);
  await deleteApplyHistory(tx, ids);
  for (const id of ids) tx.notify('Workflow', id);
  return old.at(-1)?.seq;
}
