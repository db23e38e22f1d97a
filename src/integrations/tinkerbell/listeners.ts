import type { AddressInfo } from 'node:net';
import type { Core, Part } from '../../apps/server/part.ts';
import { formatEndpoint } from '../../contract/schema/addresses.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { inventoryFiles } from '../../features/spreadsheets/format.ts';
import { createHttpApp } from '../../platform/http/app.ts';
import { bindOrExplain } from '../../platform/http/bind.ts';
import { every } from '../../platform/system/every.ts';
import { tinkerbellAgentCheck } from './agent/check.ts';
import { listenForTinkerbellAgents } from './agent/grpc.ts';
import { TinkerbellAgents } from './agent/service.ts';
import { BmcParts } from './files/bmc.ts';
import { tinkerbellFiles } from './files/format.ts';
import { metadataRoutes } from './metadata/routes.ts';
import { tinkerbellTemplates } from './templates/format.ts';

const PRUNE_PAUSE_MS = 3_600_000;

/** Inventory tables, Tinkerbell's files and templates, the metadata service and the listener for Tinkerbell's agent. */
export function tinkerbellPart({ config, db, log }: Core): Part {
  const closers: (() => unknown)[] = [];
  return {
    // Tables come first: they need not be Unicode text, and EKS Anywhere's rows are converted further.
    fileFormats: [inventoryFiles, tinkerbellFiles],
    templateFormats: [tinkerbellTemplates],
    planChecks: [tinkerbellAgentCheck],
    bootRoutes: (boot) => metadataRoutes(boot, db),
    async start(gateway) {
      for (const address of config.metadataAddresses ?? []) {
        const app = createHttpApp(log, { bodyLimit: 1024, rateLimit: config.rateLimit });
        metadataRoutes(app, db);
        closers.push(() => app.close());
        await bindOrExplain(address, '--metadata-addr', app.listen(address));
        const { port } = app.server.address() as AddressInfo;
        log.info({ address: formatEndpoint({ ...address, port }) }, 'serving metadata');
      }
      const address = config.tinkerbellAgentAddress;
      if (address) {
        const listening = listenForTinkerbellAgents(address, new TinkerbellAgents(db, gateway), (error) =>
          gateway.report(error),
        );
        const { port, close } = await bindOrExplain(address, '--tinkerbell-agent-addr', listening);
        closers.push(close);
        log.warn(
          { address: formatEndpoint({ ...address, port }) },
          "serving Tinkerbell's agent, with no authentication",
        );
      }
      closers.push(
        every(
          PRUNE_PAUSE_MS,
          () => BmcParts.prune(db),
          (error) => log.warn({ error: messageOf(error) }, 'cannot prune'),
        ),
      );
    },
    async stop() {
      await Promise.all(closers.map((close) => close()));
    },
  };
}
