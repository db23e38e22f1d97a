import type { Core } from '../../../apps/server/part.ts';
import type { Endpoint } from '../../../contract/schema/addresses.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import type { AgentListener } from '../../../platform/http/grpc.ts';
import { every } from '../../../platform/system/every.ts';
import type { AgentKeys } from '../../agents/agent-keys.ts';
import { createAuthority, issueCertificate } from '../../agents/certificates.ts';
import type { Gateway } from './gateway.ts';
import { listenForAgents } from './grpc.ts';

const REFRESH_MS = 2000;

/**
 * Listens for agents, and again whenever the authority arrives or changes. Without it, the port is held under a
 * certificate that no agent trusts, so they go on to another replica.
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
    gateway.lacksCertificate = !tls;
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
