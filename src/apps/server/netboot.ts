import { formatExplanation } from '../../contract/schema/explain.ts';
import { netbootRoutes } from '../../features/netboot/boot-routes.ts';
import { learnFromAgent } from '../../features/netboot/callers.ts';
import { gatherFacts } from '../../features/netboot/explain/facts.ts';
import { explain } from '../../features/netboot/explain/verdict.ts';
import { BootMedia } from '../../features/netboot/iso/media.ts';
import { mediaRoute } from '../../features/netboot/iso/route.ts';
import { networkRoutes } from '../../features/netboot/routes.ts';
import { isoRoute } from '../../features/netboot/routes-iso.ts';
import { createContext, startNetboot } from '../../features/netboot/service.ts';
import { networkKind } from '../../features/networks/kind.ts';
import { warningOfOutdatedWork } from '../../features/workflows/outdated.ts';
import { checkupRoute } from './checkup.ts';
import type { Core, Part } from './part.ts';

export function netbootPart({ db, log, config, listening, credentials, tls }: Core): Part & { media: BootMedia } {
  const context = createContext(db, log, config.dataDir, { boot: listening.boot, agent: listening.agent });
  const media = new BootMedia(context, config.mediaUrl);
  let stop: (() => Promise<void>) | undefined;
  return {
    media,
    kinds: [warningOfOutdatedWork(networkKind)],
    apiRoutes(api) {
      networkRoutes(api, context);
      isoRoute(api, db, media);
      checkupRoute(api, db, config.dataDir, listening);
    },
    bootRoutes(boot) {
      netbootRoutes(boot, context, {
        credentials,
        get ca() {
          return tls.ca;
        },
      });
      mediaRoute(boot, db, media);
    },
    explainTimeout: async (hardwareId) => formatExplanation(explain(await gatherFacts(context, hardwareId))),
    async start(gateway) {
      gateway.onAgent = (hardwareId, from) => learnFromAgent(context, hardwareId, from);
      stop = await startNetboot(context);
    },
    stop: async () => stop?.(),
  };
}
