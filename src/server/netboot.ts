import { mediaRoute } from '../api/boot/media.ts';
import { netbootRoutes } from '../api/boot/netboot.ts';
import { checkupRoute } from '../api/rest/checkup.ts';
import { isoRoute } from '../api/rest/media.ts';
import { networkRoutes } from '../api/rest/networks.ts';
import { learnFromAgent } from '../netboot/callers.ts';
import { gatherFacts } from '../netboot/explain/facts.ts';
import { explain } from '../netboot/explain/verdict.ts';
import { BootMedia } from '../netboot/iso/media.ts';
import { createContext, startNetboot } from '../netboot/service.ts';
import { networkKind } from '../networks/kind.ts';
import { formatExplanation } from '../schema/explain.ts';
import { warningOfOutdatedWork } from '../workflows/outdated.ts';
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
