import { logVerbosity, Server, ServerCredentials, setLogVerbosity, status } from '@grpc/grpc-js';
import { type AgentServiceServer, AgentServiceService, MAX_MESSAGE_BYTES } from '../../../contract/protocol/service.ts';
import type { AgentMessage } from '../../../contract/protocol/wire.ts';
import { type Endpoint, peerAddress } from '../../../contract/schema/addresses.ts';
import { type ErrorCode, IngotError, messageOf } from '../../../contract/schema/errors.ts';
import { type AgentListener, listen } from '../../../platform/http/grpc.ts';
import type { AgentTls, Credential, MachineCredentials, OpenCredentials } from '../../agents/index.ts';
import type { Gateway } from './gateway.ts';

const STATUS: Partial<Record<ErrorCode, status>> = {
  invalid: status.INVALID_ARGUMENT,
  unauthenticated: status.UNAUTHENTICATED,
  conflict: status.FAILED_PRECONDITION,
};

function service(gateway: Gateway, credentials: MachineCredentials, streams: OpenCredentials): AgentServiceServer {
  return {
    work(call) {
      const end = (code: ErrorCode, details: string): void =>
        void call.emit('error', { code: STATUS[code] ?? status.UNAVAILABLE, details });
      const open = (credential: Credential): void => {
        if (call.cancelled) return;
        gateway.onAgent?.(credential.hardwareId, peerAddress(call.getPeer().replace(/:\d+$/, '')));
        const session = gateway.open(credential.hardwareId, { send: (message) => call.write(message), close: end });
        const forget = streams.add({ credential, end: (reason) => session.close('unauthenticated', reason) });
        const gone = (): void => {
          forget();
          session.close('unavailable', 'the stream has ended');
        };
        call.on('data', (message: AgentMessage) => session.receive(message));
        call.on('end', gone).on('cancelled', gone).on('error', gone);
      };
      credentials
        .admit(call.metadata.get('authorization')[0]?.toString(), peerAddress(call.getPeer().replace(/:\d+$/, '')))
        .then(open, (error: unknown) => end(error instanceof IngotError ? error.code : 'internal', messageOf(error)));
    },
  };
}

export async function listenForAgents(
  address: Endpoint,
  tls: AgentTls,
  credentials: MachineCredentials,
  gateway: Gateway,
  streams: OpenCredentials,
): Promise<AgentListener> {
  // A failure to bind is told once, in plain words.
  if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
  const server = new Server({
    'grpc.enable_channelz': 0,
    // A connection with no stream is a dead machine's, or no agent's at all.
    'grpc.max_connection_idle_ms': 60_000,
    'grpc.max_concurrent_streams': 1000,
    'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  });

  server.addService(AgentServiceService, service(gateway, credentials, streams));
  const identity = ServerCredentials.createSsl(null, [
    { private_key: Buffer.from(tls.keyPem), cert_chain: Buffer.from(tls.certificatePem) },
  ]);
  return listen(server, address, identity);
}
