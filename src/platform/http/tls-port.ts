import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { createServer as createTlsServer, type TLSSocket, type TlsOptions } from 'node:tls';
import type { Endpoint } from '../../contract/schema/addresses.ts';

/** A crowd waits in the kernel, at no cost to the server. A full backlog takes less time than a client's patience. */
const BACKLOG = 4096;
const HANDSHAKE_TIMEOUT_MS = 30_000;
const GROUP_SIZE = 24;
const GATHER_MS = 40;

/**
 * Lets a crowd in by groups, so that its members share their database queries. At most one group starts in a turn of
 * the event loop, so that other requests are served in between. What comes alone does not wait.
 */
export function inGroups<Item>(admit: (item: Item) => void): (item: Item) => void {
  const waiting: Item[] = [];
  let gathering: NodeJS.Timeout | undefined;
  let isDue = false;
  const admitGroup = (): void => {
    const group = waiting.splice(0, GROUP_SIZE);
    isDue = false;
    gathering = group.length > 0 ? setTimeout(admitSoon, GATHER_MS) : undefined;
    if (waiting.length >= GROUP_SIZE) admitSoon();
    for (const item of group) admit(item);
  };
  const admitSoon = (): void => {
    if (isDue) return;
    isDue = true;
    clearTimeout(gathering);
    setImmediate(admitGroup);
  };
  return (item) => {
    waiting.push(item);
    if (!gathering || waiting.length >= GROUP_SIZE) admitSoon();
  };
}

/** A TLS port that thousands of clients may dial at once. `close` also ends the connections that it has accepted. */
export async function openTlsPort(
  address: Endpoint,
  options: TlsOptions,
  serve: (socket: TLSSocket) => void,
): Promise<{ port: number; close(): void }> {
  const { handshakeTimeout = HANDSHAKE_TIMEOUT_MS } = options;
  const tls = createTlsServer({ ...options, handshakeTimeout }, (socket) =>
    serve(socket.on('error', () => socket.destroy())),
  );
  tls.on('tlsClientError', (_error, socket) => socket.destroy());
  const shakeHands = inGroups((socket: Socket) => socket.destroyed || tls.emit('connection', socket));
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    const silence = setTimeout(() => socket.destroy(), handshakeTimeout).unref();
    socket.on('error', () => socket.destroy()).on('close', () => sockets.delete(socket));
    // Its turn comes only once it has spoken. Otherwise clients that connect early and speak together would be one group.
    socket.once('readable', () => {
      clearTimeout(silence);
      if (socket.readableLength > 0) shakeHands(socket);
      else socket.destroy();
    });
  });
  await once(listener.listen({ ...address, backlog: BACKLOG }), 'listening');
  // A failure to accept one connection leaves the port open.
  listener.on('error', () => undefined);
  return {
    port: (listener.address() as AddressInfo).port,
    close() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
