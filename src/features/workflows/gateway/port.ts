import type { Endpoint } from '../../../contract/schema/addresses.ts';
import type { Controller } from '../../../platform/controller/controller.ts';
import type { Database } from '../../../platform/db/database.ts';
import type { AgentListener } from '../../../platform/http/grpc.ts';
import {
  type AgentKeys,
  createAuthority,
  issueCertificate,
  type MachineCredentials,
  OpenCredentials,
} from '../../agents/index.ts';
import type { Gateway } from './gateway.ts';
import { listenForAgents } from './grpc.ts';

const REFRESH_MS = 2000;

/**
 * Listens for agents, and again whenever the certificate authority arrives or changes. Without it, the port is kept
 * open with a certificate that no agent trusts, so they go on to another replica.
 */
export async function openAgentPort(
  db: Database,
  address: Endpoint,
  keys: AgentKeys,
  credentials: MachineCredentials,
  gateway: Gateway,
): Promise<AgentListener & { controllers: Controller[] }> {
  const streams = new OpenCredentials(db);
  let served: string | undefined;
  const listen = async (port: number): Promise<AgentListener> => {
    const { tls } = keys;
    const identity = tls ?? (await issueCertificate(await createAuthority()));
    const opened = await listenForAgents({ ...address, port }, identity, credentials, gateway, streams);
    served = tls?.ca;
    gateway.lacksCertificate = !tls;
    return opened;
  };
  let listener = await listen(address.port);
  const { port } = listener;
  const run = async (): Promise<void> => {
    await keys.refresh();
    if (keys.tls?.ca === served) return;
    listener.close();
    listener = await listen(port);
  };
  const controllers = [{ name: "check the agents' keys", everyMs: REFRESH_MS, run }, streams.controller];
  return { port, controllers, close: () => listener.close() };
}
