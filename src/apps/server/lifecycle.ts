import { Bmcs } from '../../features/bmc/bmcs.ts';
import { changeOwnersPasswords } from '../../features/lifecycle/handover/bmc.ts';
import { reinstallRoutes } from '../../features/lifecycle/routes-reinstall.ts';
import { setBmcRoutes } from '../../features/lifecycle/routes-set-bmc.ts';
import type { BootMedia } from '../../features/netboot/iso/media.ts';
import { Reconciler } from '../../features/power/queue.ts';
import { powerRoutes } from '../../features/power/routes.ts';
import type { WorkflowKind } from '../../features/workflows/kind.ts';
import type { Core, Part } from './part.ts';

export function lifecyclePart({ config, db, log }: Core, workflows: WorkflowKind, media: BootMedia): Part {
  const settings = config.lifecycle;
  if (!settings) return {};
  const bmcs = new Bmcs(db, { ...settings.bmc, isoUrl: (machine) => media.urlFor(machine) });
  const stops: (() => Promise<void>)[] = [];
  return {
    apiRoutes(api) {
      powerRoutes(api, db, bmcs);
      setBmcRoutes(api, db, bmcs);
      reinstallRoutes(api, db, workflows);
    },
    async start() {
      stops.push(new Reconciler(db, bmcs, workflows, settings, log).start(), changeOwnersPasswords(db, bmcs, log));
    },
    async stop() {
      await Promise.all(stops.map((stop) => stop()));
    },
  };
}
