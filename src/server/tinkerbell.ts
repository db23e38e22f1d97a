import type { AddressInfo } from 'node:net';
import { metadataRoutes } from '../api/boot/metadata.ts';
import { listenForTheirAgents } from '../api/grpc/tinkerbell-service.ts';
import { createHttpApp } from '../api/http/app.ts';
import { inventoryFiles } from '../hardware/inventory/format.ts';
import { formatEndpoint } from '../schema/addresses.ts';
import { messageOf } from '../schema/errors.ts';
import { every } from '../system/every.ts';
import { theirAgentCheck } from '../tinkerbell/agent/check.ts';
import { TheirAgents } from '../tinkerbell/agent/service.ts';
import { BmcParts } from '../tinkerbell/files/bmc.ts';
import { tinkerbellFiles } from '../tinkerbell/files/format.ts';
import { tinkerbellTemplates } from '../tinkerbell/templates/format.ts';
import { bindOrExplain } from './bind.ts';
import type { Core, Part } from './part.ts';

const PRUNE_PAUSE_MS = 3_600_000;

/** Inventory tables, Tinkerbell's files and templates, the metadata service and the listener for Tinkerbell's agent. */
export function tinkerbellPart({ config, db, log }: Core): Part {
  const closers: (() => unknown)[] = [];
  return {
    // Tables come first: they need not be Unicode text, and EKS Anywhere's rows are converted further.
    fileFormats: [inventoryFiles, tinkerbellFiles],
    templateFormats: [tinkerbellTemplates],
    planChecks: [theirAgentCheck],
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
        const listening = listenForTheirAgents(address, new TheirAgents(db, gateway), (error) => gateway.report(error));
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
