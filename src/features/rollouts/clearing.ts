import type { Transaction } from '../../platform/db/database.ts';
import { hasUnclearedWorkflow } from '../workflows/index.ts';
import { dropApproval } from './approval.ts';
import type { RolloutRow } from './status.ts';

/** Removes the parameters of each of these rollouts that has finished, once all its workflows have been cleared. */
export async function clearRollouts(tx: Transaction, names: string[]): Promise<void> {
  const rollouts = await tx.query<RolloutRow>(
    `select id, name, spec from rollouts
     where name = any($1) and state in ('success', 'failed', 'cancelled') and spec->'params' is not null
     order by id for no key update`,
    [names],
  );
  for (const { id, name, spec } of rollouts) {
    if (await hasUnclearedWorkflow(tx, { rollout: name })) continue;
    await tx.query(
      `update rollouts set (spec, status, secrets, revision, updated_at) = ($2, status || $3, '{}', revision + 1, now())
       where id = $1`,
      [id, JSON.stringify({ ...spec, params: undefined }), JSON.stringify({ clearedAt: new Date().toISOString() })],
    );
    await dropApproval(tx, id);
    tx.notify('Rollout', id);
  }
}
