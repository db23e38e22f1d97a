import type { AddressInfo } from 'node:net';
import { type Endpoint, formatEndpoint } from '../../contract/schema/addresses.ts';
import type { Gateway } from '../../features/workflows/index.ts';
import type { Database } from '../../platform/db/database.ts';
import { createHttpApp } from '../../platform/http/app.ts';
import { bindOrExplain } from '../../platform/http/bind.ts';
import type { Log } from '../../platform/system/log.ts';
import { listenForTinkerbellAgents } from './agent/grpc.ts';
import { metadataRoutes } from './metadata/service.ts';

export interface TinkerbellSettings {
  /** Where metadata is served besides the boot address. */
  metadataAddresses?: Endpoint[];
  tinkerbellAgentAddress?: Endpoint;
  rateLimit: number;
}

/** Opens the configured ports, and passes `onStop` a function that closes each. */
export async function openTinkerbellPorts(
  db: Database,
  gateway: Gateway,
  settings: TinkerbellSettings,
  log: Log,
  onStop: (close: () => unknown) => void,
): Promise<void> {
  for (const address of settings.metadataAddresses ?? []) {
    const app = createHttpApp(log, { bodyLimit: 1024, rateLimit: settings.rateLimit });
    metadataRoutes(app, db);
    onStop(() => app.close());
    await bindOrExplain(address, '--metadata-addr', log, () => app.listen(address));
    const { port } = app.server.address() as AddressInfo;
    log.info({ address: formatEndpoint({ ...address, port }) }, 'serving metadata');
  }
  const address = settings.tinkerbellAgentAddress;
  if (!address) return;
  const { port, close } = await bindOrExplain(address, '--tinkerbell-agent-addr', log, () =>
    listenForTinkerbellAgents(address, db, gateway),
  );
  onStop(close);
  log.warn({ address: formatEndpoint({ ...address, port }) }, "serving Tinkerbell's agent, with no authentication");
}
