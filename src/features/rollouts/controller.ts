import { type Controller, forEachItem } from '../../platform/controller/controller.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { isSame } from '../../platform/records/store.ts';
import { withLockedRow } from '../../platform/records/write.ts';
import { pauseAfterRestore } from '../jobs/index.ts';
import type { Planning } from '../workflows/index.ts';
import { advanceApproved, advanceRollout } from './advance.ts';
import { nextTargets } from './progress.ts';
import { observeRollouts, type RolloutRow, rolloutTable } from './status.ts';

/** Rollouts from version 0.1.0. Each gets a copy of the site's present values. */
const UNAPPROVED = "select id from rollouts where state in ('running', 'paused', 'stopped') and not status ? 'images'";

export function rolloutController(db: Database, planning: Planning): Controller {
  return {
    name: 'advance a rollout',
    everyMs: 3000,
    topics: ['Workflow', 'Rollout'],
    async run({ signal, changed }) {
      const unapproved = changed ? [] : await db.query<{ id: string }>(UNAPPROVED);
      const rows = await db.query<RolloutRow>(`select ${ROW_COLUMNS} from rollouts where active order by created_at`);
      const statuses = await observeRollouts(db, rows);
      const due = rows.filter(({ spec, status }, at) => {
        const now = statuses[at] ?? status;
        return !isSame(status, now) || nextTargets(spec, now).length > 0;
      });
      const steps = [
        ...unapproved.map(({ id }) => [id, advanceApproved] as const),
        ...due.map(({ id }) => [id, advanceRollout] as const),
      ];
      await forEachItem(steps, signal, ([id, advance]) =>
        withLockedRow(db, rolloutTable, id, (tx, row) => advance(tx, planning, row)),
      );
    },
  };
}

export const pauseRolloutsAfterRestore = (tx: Transaction): Promise<void> =>
  pauseAfterRestore(tx, rolloutTable, 'active');
