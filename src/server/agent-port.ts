import type { AgentKeys } from '../access/agent-keys.ts';
import { createAuthority, issueCertificate } from '../access/certificates.ts';
import { listenForAgents } from '../api/grpc/agent-service.ts';
import type { AgentListener } from '../api/grpc/listener.ts';
import type { Endpoint } from '../schema/addresses.ts';
import { messageOf } from '../schema/errors.ts';
import { every } from '../system/every.ts';
import type { Gateway } from '../workflows/agents/gateway.ts';
import type { Core } from './part.ts';

const REFRESH_MS = 2000;

/**
 * Listens for agents, and again whenever the authority arrives or changes. Without it, the port is held under a
 * certificate that no agent trusts, so they go on to another copy.
 */
export async function openAgentPort(
  address: Endpoint,
  keys: AgentKeys,
  { credentials, log }: Core,
  gateway: Gateway,
): Promise<{ port: number; close(): Promise<void> }> {
  let served: string | undefined;
  const listen = async (port: number): Promise<AgentListener> => {
    const { tls } = keys;
    const identity = tls ?? (await issueCertificate(await createAuthority()));
    const opened = await listenForAgents({ ...address, port }, identity, credentials, gateway);
    served = tls?.ca;
    gateway.isDeaf = !tls;
    return opened;
  };
  let listener = await listen(address.port);
  const { port } = listener;
  const follow = async (): Promise<void> => {
    await keys.refresh();
    if (keys.tls?.ca === served) return;
    listener.close();
    listener = await listen(port);
  };
  const stop = every(REFRESH_MS, follow, (error) =>
    log.debug({ error: messageOf(error) }, "cannot check the agents' keys"),
  );
  return { port, close: () => stop().then(() => listener.close()) };
}
