import type { Kind } from '../../records/kind.ts';
import { IngotError } from '../../schema/errors.ts';

/** The Template kind, which also keeps a template for the rollouts that have yet to run it. */
export function keptForRollouts(templates: Kind): Kind {
  return {
    ...templates,
    async deleting(tx, row, deletion) {
      // This goes first, because it waits for rollouts that are being created.
      await templates.deleting?.(tx, row, deletion);
      const [user] = await tx.query<{ name: string; state: string }>(
        `select name, state from rollouts
         where state in ('running', 'paused', 'stopped') and status->'template'->>'id' = $1 order by name limit 1`,
        [row.id],
      );
      if (!user) return;
      const next = `Let it finish, or end it with: ingot rollout cancel ${user.name}`;
      throw new IngotError('conflict', `the ${user.state} rollout ${user.name} uses ${row.name}. ${next}`);
    },
  };
}
