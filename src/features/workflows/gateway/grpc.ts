import type { TlsOptions } from 'node:tls';
import { logVerbosity, Server, setLogVerbosity, status } from '@grpc/grpc-js';
import { type AgentServiceServer, AgentServiceService } from '../../../contract/protocol/service.ts';
import { type AgentMessage, MAX_MESSAGE_BYTES } from '../../../contract/protocol/wire.ts';
import { type Endpoint, peerAddress } from '../../../contract/schema/addresses.ts';
import { type ErrorCode, IngotError, messageOf } from '../../../contract/schema/errors.ts';
import type { Controller } from '../../../platform/controller/controller.ts';
import type { Database } from '../../../platform/db/database.ts';
import { closeEndedCalls } from '../../../platform/http/ended-calls.ts';
import { type GrpcListener, listenWithTls } from '../../../platform/http/grpc.ts';
import {
  type AgentKeys,
  type Credential,
  createAuthority,
  issueCertificate,
  type MachineCredentials,
  OpenStreams,
} from '../../agents/index.ts';
import type { Gateway } from './gateway.ts';

const KEY_REFRESH_MS = 2000;

const STATUS: Partial<Record<ErrorCode, status>> = {
  invalid: status.INVALID_ARGUMENT,
  unauthenticated: status.UNAUTHENTICATED,
  conflict: status.FAILED_PRECONDITION,
};

const SERVER_OPTIONS = {
  'grpc.enable_channelz': 0,
  // A connection with no stream comes from a dead machine, or from something that is no agent.
  'grpc.max_connection_idle_ms': 60_000,
  'grpc.max_concurrent_streams': 1000,
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  interceptors: [closeEndedCalls],
};

/** An agent that comes back resumes its TLS session, which spares both sides the work on certificates. */
const RESUMPTION: TlsOptions = {
  // Only TLS 1.3 agrees on new keys when it resumes, so that ticket keys which leak open no recorded traffic.
  minVersion: 'TLSv1.3',
  // The longest that TLS 1.3 allows.
  sessionTimeout: 7 * 86_400,
  // Node's default depends on the command line.
  sessionIdContext: 'ingot agents',
};

function service(gateway: Gateway, credentials: MachineCredentials, streams: OpenStreams): AgentServiceServer {
  return {
    work(call) {
      const from = peerAddress(call.getPeer().replace(/:\d+$/, ''));
      const end = (code: ErrorCode, details: string): void =>
        void call.emit('error', { code: STATUS[code] ?? status.UNAVAILABLE, details });
      const open = (credential: Credential): void => {
        if (call.cancelled) return;
        gateway.onAgent?.(credential.hardwareId, from);
        const session = gateway.open(credential.hardwareId, { send: (message) => call.write(message), close: end });
        const remove = streams.add({ credential, end: (reason) => session.close('unauthenticated', reason) });
        const onEnd = (): void => {
          remove();
          session.close('unavailable', 'the stream has ended');
        };
        call.on('data', (message: AgentMessage) => session.receive(message));
        call.on('end', onEnd).on('cancelled', onEnd).on('error', onEnd);
      };
      credentials
        .verify(call.metadata.get('authorization')[0]?.toString(), from)
        .then(open, (error: unknown) => end(error instanceof IngotError ? error.code : 'internal', messageOf(error)));
    },
  };
}

/**
 * Listens for agents, and again whenever the certificate authority is loaded or changes. Until then the port is kept
 * open with a certificate that no agent trusts, so that agents go on to another replica.
 */
export async function openAgentPort(
  db: Database,
  address: Endpoint,
  keys: AgentKeys,
  credentials: MachineCredentials,
  gateway: Gateway,
): Promise<GrpcListener & { controllers: Controller[] }> {
  // Ingot reports a failure to bind itself, so gRPC's own log would repeat it.
  if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
  const streams = new OpenStreams(db);
  let servedCa: string | undefined;
  const listenOn = async (port: number): Promise<GrpcListener> => {
    const { tls } = keys;
    const ticketKeys = tls && keys.ticketKeys;
    const { keyPem: key, certificatePem: cert } = tls ?? (await issueCertificate(await createAuthority()));
    const server = new Server(SERVER_OPTIONS);
    server.addService(AgentServiceService, service(gateway, credentials, streams));
    const opened = await listenWithTls(server, { ...address, port }, { ...RESUMPTION, key, cert, ticketKeys });
    servedCa = tls?.ca;
    gateway.lacksCertificate = !tls;
    return opened;
  };
  let listener = await listenOn(address.port);
  const { port } = listener;
  const run = async (): Promise<void> => {
    await keys.refresh();
    if (keys.tls?.ca === servedCa) return;
    listener.close();
    listener = await listenOn(port);
  };
  const controllers = [{ name: "check the agents' keys", everyMs: KEY_REFRESH_MS, run }, streams.controller];
  return { port, controllers, close: () => listener.close() };
}
