import type { RolloutSpec } from '../../../contract/schema/rollout.ts';
import type { Transaction } from '../../../platform/db/database.ts';

/** Removes the parameters of each finished rollout whose last workflows these were. */
export async function clearRollouts(tx: Transaction, workflowIds: string[]): Promise<void> {
  const rollouts = await tx.query<{ id: string; spec: RolloutSpec }>(
    `select id, spec from rollouts r
     where name in (select labels->>'rollout' from workflows where id = any($1))
       and state in ('success', 'failed', 'cancelled') and spec->'params' is not null
       and not exists (
         select from workflows where labels @> jsonb_build_object('rollout', r.name) and status->>'clearedAt' is null)
     order by id for no key update`,
    [workflowIds],
  );
  for (const { id, spec } of rollouts) {
    await tx.query(
      `update rollouts set (spec, status, secrets, revision, updated_at) = ($2, status || $3, '{}', revision + 1, now())
       where id = $1`,
      [id, JSON.stringify({ ...spec, params: undefined }), JSON.stringify({ clearedAt: new Date().toISOString() })],
    );
    await tx.query('delete from approvals where rollout_id = $1', [id]);
    tx.changed('Rollout', id);
  }
}
