import { powerRoutes } from '../api/rest/power.ts';
import { reinstallRoutes } from '../api/rest/reinstall.ts';
import { setBmcRoutes } from '../api/rest/set-bmc.ts';
import { Bmcs } from '../bmc/bmcs.ts';
import { changeOwnersPasswords } from '../lifecycle/handover/bmc.ts';
import { Reconciler } from '../lifecycle/reconciler.ts';
import type { BootMedia } from '../netboot/iso/media.ts';
import type { WorkflowKind } from '../workflows/kind.ts';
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
