// The agent's one gRPC call, on Node's HTTP/2 client. grpc-js cannot resume a TLS session, and building its channel
// costs more than the handshake does.

import { connect as connectHttp2, type IncomingHttpHeaders } from 'node:http2';
import { unescape as percentDecoded } from 'node:querystring';
import { connect as connectTls, createSecureContext, type TLSSocket } from 'node:tls';
import { AgentMessage, SERVER_TLS_NAME, ServerMessage } from '../../../src/contract/protocol/wire.ts';
import { Deframer, frame } from './framing.ts';

export interface StreamEnd {
  reason: string;
  /** The server has refused this boot permanently, so there is no point in reconnecting. */
  final: boolean;
}

export interface Stream {
  send(message: Partial<AgentMessage>): void;
  close(reason: string): void;
  ended: Promise<StreamEnd>;
}

type Receive = (message: ServerMessage) => void;
export type Dial = (address: string, receive: Receive) => Stream;

/** Node has this method, but does not document it. Without it, every handshake would be a full one. */
type Resumable = TLSSocket & { setSession?(ticket: Buffer): void };

const CALL = {
  ':method': 'POST',
  ':path': '/ingot.agent.v1.AgentService/Work',
  'content-type': 'application/grpc',
  te: 'trailers',
};

/** gRPC's codes for FAILED_PRECONDITION and UNAUTHENTICATED. */
const FINAL_STATUSES = ['9', '16'];

/** The first is offered. On some builds of Node, X25519 costs each side 2 ms more than P-256. */
const CURVES = 'prime256v1:X25519';

/** Debian's Node for arm64 is older, and by default tries only the first address of a name. */
const EVERY_ADDRESS = { autoSelectFamily: true };

/** How the server ended the call, if these headers say so. */
function endIn(headers: IncomingHttpHeaders): StreamEnd | undefined {
  const { 'grpc-status': status, 'grpc-message': message = '' } = headers;
  if (status === undefined) return undefined;
  const reason = status === '0' ? 'the server ended the stream' : percentDecoded(String(message));
  return { reason, final: FINAL_STATUSES.includes(String(status)) };
}

function call(socket: TLSSocket, token: string, receive: Receive): Stream {
  // Node sends nothing on the session before it has verified the server.
  const session = connectHttp2(`https://${SERVER_TLS_NAME}`, { createConnection: () => socket });
  const request = session.request({ ...CALL, authorization: `Bearer ${token}` });
  let open = true;
  let end: (how: StreamEnd) => void;
  const ended = new Promise<StreamEnd>((resolve) => {
    end = (how) => {
      if (!open) return;
      open = false;
      session.destroy();
      socket.destroy();
      resolve(how);
    };
  });
  const close = (reason: string): void => end({ reason, final: false });

  let told: StreamEnd | undefined;
  const noteEnd = (headers: IncomingHttpHeaders): void => {
    told ??= endIn(headers);
  };
  const finish = (): void => end(told ?? { reason: 'the connection was lost', final: false });
  // For a name with several addresses, the error has only a code.
  const fail = (error: NodeJS.ErrnoException): void =>
    end(told ?? { reason: error.message || String(error.code), final: false });
  const deframer = new Deframer();
  const messagesIn = (chunk: Buffer): ServerMessage[] => {
    try {
      return deframer.add(chunk).map((bytes) => ServerMessage.decode(bytes));
    } catch (error) {
      close(`cannot read the server's message: ${(error as Error).message}`);
      return [];
    }
  };
  socket.prependListener('error', fail);
  session.on('error', fail);
  request.on('error', fail).on('response', noteEnd).on('trailers', noteEnd).on('end', finish).on('close', finish);
  request.on('data', (chunk: Buffer) => {
    for (const message of messagesIn(chunk)) if (open) receive(message);
  });
  return {
    send: (message) =>
      open && request.write(frame(AgentMessage.encode({ ...AgentMessage.create(), ...message }).finish())),
    close,
    ended,
  };
}

/** Streams over gRPC and TLS, each on a connection of its own, so that a dead one is never tried again. */
export function grpcDialer(caBase64: string, token: string): Dial {
  const body = caBase64.replace(/.{64}(?!$)/g, '$&\n');
  const ca = `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----\n`;
  const secureContext = createSecureContext({ ca, ecdhCurve: CURVES });
  // Every replica accepts the ticket, also after a restart. One that does not gives a full handshake.
  let ticket: Buffer | undefined;
  return (address, receive) => {
    if (!URL.canParse(`https://${address}`)) return unusable('it is not HOST:PORT');
    const { hostname, port } = new URL(`https://${address}`);
    const socket: Resumable = connectTls({
      ...EVERY_ADDRESS,
      host: hostname.replace(/^\[|\]$/g, ''),
      port: Number(port || 443),
      servername: SERVER_TLS_NAME,
      secureContext,
      // Whatever NODE_TLS_REJECT_UNAUTHORIZED says.
      rejectUnauthorized: true,
      ALPNProtocols: ['h2'],
    });
    // Given as an option, the ticket would be parsed twice, and also for a server that is down.
    socket.prependOnceListener('connect', () => ticket && socket.setSession?.(ticket));
    socket.once('session', (given: Buffer) => {
      ticket = given;
    });
    return call(socket, token, receive);
  };
}

function unusable(reason: string): Stream {
  return { send() {}, close() {}, ended: Promise.resolve({ reason, final: false }) };
}
