import { netbootRoutes } from '../api/boot/netboot.ts';
import { checkupRoute } from '../api/rest/checkup.ts';
import { networkRoutes } from '../api/rest/networks.ts';
import { gatherFacts } from '../netboot/explain/facts.ts';
import { explain } from '../netboot/explain/verdict.ts';
import { createContext, startNetboot } from '../netboot/service.ts';
import { networkKind } from '../networks/kind.ts';
import { formatExplanation } from '../schema/explain.ts';
import type { Core, Part } from './part.ts';

export function netbootPart({ db, log, config, listening, credentials, tls }: Core): Part {
  const context = createContext(db, log, config.dataDir, { boot: listening.boot, agent: listening.agent });
  let stop: (() => Promise<void>) | undefined;
  return {
    kinds: [networkKind],
    apiRoutes(api) {
      networkRoutes(api, context);
      checkupRoute(api, db, config.dataDir, listening);
    },
    bootRoutes: (boot) =>
      netbootRoutes(boot, context, {
        credentials,
        get ca() {
          return tls.ca;
        },
      }),
    explainTimeout: async (hardwareId) => formatExplanation(explain(await gatherFacts(context, hardwareId))),
    async start() {
      stop = await startNetboot(context);
    },
    stop: async () => stop?.(),
  };
}
