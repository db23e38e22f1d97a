import { fleetRoutes } from '../api/rest/fleet.ts';
import { claimKind } from '../fleet/claims/kind.ts';
import { groupKind } from '../fleet/groups.ts';
import type { Workshop } from '../fleet/jobs.ts';
import { FleetReconciler } from '../fleet/reconciler.ts';
import { pauseAfterRestore } from '../fleet/restored.ts';
import { rolloutKind } from '../fleet/rollouts/kind.ts';
import type { Core, Part } from './part.ts';

/** Its kinds refer to machines and templates, so they are applied after those. */
export function fleetPart({ db, log }: Core, workshop: Workshop): Part & Required<Pick<Part, 'kinds'>> {
  const reconciler = new FleetReconciler(db, workshop, log);
  return {
    kinds: [groupKind, claimKind(workshop), rolloutKind(workshop)],
    apiRoutes: (api) => fleetRoutes(api, db, workshop),
    restored: pauseAfterRestore,
    start: async () => reconciler.start(),
    stop: () => reconciler.stop(),
  };
}
