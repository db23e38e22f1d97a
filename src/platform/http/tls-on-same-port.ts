import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { type SecureContext, TLSSocket } from 'node:tls';

/** The first byte of every TLS connection (RFC 8446, 5.1). No HTTP method starts with it. */
const TLS_HANDSHAKE = 22;

/**
 * Lets a plain HTTP server take TLS too, so that a site's firewalls need no other port. A route tells which it got by
 * `request.protocol`. While `context` gives nothing, TLS connections are dropped. Returns a function that drops the
 * connections that have sent nothing yet, which the server does not know of and would wait for when it stops.
 */
export function acceptTlsToo(server: Server, context: () => SecureContext | undefined): () => void {
  // The server's own listener, which reads HTTP from the socket, was added first.
  const readHttp = server.listeners('connection')[0] as (socket: Socket) => void;
  const silent = new Set<Socket>();
  server.off('connection', readHttp).on('connection', (socket: Socket) => {
    const drop = (): void => void socket.destroy();
    const forget = (): void => {
      silent.delete(socket);
      socket.off('end', drop).off('close', forget);
    };
    silent.add(socket);
    socket.on('error', drop).on('end', drop).on('close', forget);
    socket.once('data', (first: Buffer) => {
      forget();
      socket.pause().unshift(first);
      if (first[0] !== TLS_HANDSHAKE) {
        readHttp.call(server, socket);
        socket.resume();
        return;
      }
      const secureContext = context();
      if (secureContext) readHttp.call(server, new TLSSocket(socket, { isServer: true, secureContext }));
      else drop();
    });
  });
  return () => {
    for (const socket of silent) socket.destroy();
  };
}
