import { FleetReconciler } from '../../features/claims/controller.ts';
import { groupKind } from '../../features/claims/groups.ts';
import { claimKind } from '../../features/claims/kind.ts';
import { fleetRoutes } from '../../features/claims/routes.ts';
import type { Workshop } from '../../features/jobs/jobs.ts';
import { pauseAfterRestore } from '../../features/jobs/restored.ts';
import { rolloutKind } from '../../features/rollouts/kind.ts';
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
