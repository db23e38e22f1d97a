import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { MiB } from '../../contract/protocol/scalars.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { scaled } from '../system/time.ts';

// Time is counted in ticks and not by the clock, so that a server that was itself busy blames no client.
const TICK_MS = 1000;
const STALL_TICKS = 60;
/** Less than this in a whole minute is a stall too. */
const PROGRESS_BYTES = 4096;
/** Clients that have stalled for this long are dropped early, once together they hold too much. */
const EARLY_TICKS = 15;
const MAX_HELD_BYTES = 256 * MiB;
/** About what a connection holds besides the bytes that wait in its socket. */
const BASE_BYTES = 128 * 1024;

/** Node shows neither the socket beneath TLS nor how much of one large write has left. */
type NodeSocket = Socket & { _parent?: Socket | null; _handle?: { bytesWritten: number; writeQueueSize: number } };

interface Client {
  /** Until its first request, nothing that it sends counts as progress. */
  isNew: boolean;
  /** The one that is under way. */
  exchange?: { request: IncomingMessage; response: ServerResponse };
  /** Its count of bytes when it last made progress. */
  moved: number;
  stalledTicks: number;
}

const bytesMoved = ({ bytesRead, _handle: handle }: NodeSocket): number =>
  bytesRead + (handle ? handle.bytesWritten - handle.writeQueueSize : 0);

const unsentBytes = ({ exchange }: Client): number => exchange?.request.socket.writableLength ?? 0;

const conversations = new WeakSet<IncomingMessage>();

/** For a request whose body is a slow stream of messages. Its route must have a deadline of its own. */
export function allowQuietBody(request: IncomingMessage): void {
  conversations.add(request);
}

/** While a part of the body is still unread, it is the server that is slow. */
const owesBody = ({ exchange }: Client): boolean =>
  exchange !== undefined &&
  !conversations.has(exchange.request) &&
  !exchange.request.complete &&
  exchange.request.readableLength === 0;

function timedOut(): string {
  const body = JSON.stringify(new IngotError('failed', 'the request stalled, and nothing of it was stored. Try again'));
  const head = ['HTTP/1.1 408 Request Timeout', 'Connection: close', 'Content-Type: application/json'];
  return [...head, `Content-Length: ${body.length}`, '', body].join('\r\n');
}

function drop(socket: Socket, client: Client): void {
  const { exchange } = client;
  // After a plain close, the kernel would keep the unsent bytes and go on offering them.
  if (unsentBytes(client) > 0) return void socket.resetAndDestroy();
  if (exchange && !exchange.response.headersSent) exchange.request.socket.write(timedOut());
  (exchange?.request.socket ?? socket).destroy();
}

/**
 * Drops each client that keeps an HTTP or HTTPS server waiting for a minute: in its handshake, its headers, its body or
 * the reading of the answer. A transfer that moves may take any time, and so may the server. Call it before `listen`.
 */
export function dropStalledClients(server: Server): void {
  const clients = new Map<Socket, Client>();
  // Node itself times the pauses between requests, and later headers. Its limit on a whole request would end a long upload.
  Object.assign(server, {
    headersTimeout: scaled(STALL_TICKS * TICK_MS),
    connectionsCheckingInterval: scaled(EARLY_TICKS * TICK_MS),
    requestTimeout: 0,
  });
  server.on('connection', (socket: Socket) => {
    clients.set(socket, { isNew: true, moved: 0, stalledTicks: 0 });
    // Finds a client that has vanished while it waits, as for the next line of a log.
    socket.setKeepAlive(true, STALL_TICKS * TICK_MS).once('close', () => clients.delete(socket));
  });
  server.prependListener('request', (request, response) => {
    const socket = (request.socket as NodeSocket)._parent ?? request.socket;
    const client = { isNew: false, exchange: { request, response }, moved: bytesMoved(socket), stalledTicks: 0 };
    if (clients.has(socket)) clients.set(socket, client);
  });

  const tick = (): void => {
    const stalled: [Socket, Client][] = [];
    for (const [socket, client] of clients) {
      if (client.exchange?.request.complete && client.exchange.response.writableFinished) client.exchange = undefined;
      const moved = bytesMoved(socket);
      const isAwaited = owesBody(client) || unsentBytes(client) > 0;
      if (!client.isNew && (!isAwaited || moved - client.moved >= PROGRESS_BYTES))
        Object.assign(client, { moved, stalledTicks: 0 });
      else if (++client.stalledTicks >= EARLY_TICKS) stalled.push([socket, client]);
    }
    let held = 0;
    for (const [socket, client] of stalled.sort(([, a], [, b]) => a.stalledTicks - b.stalledTicks)) {
      if (client.stalledTicks >= STALL_TICKS || held >= MAX_HELD_BYTES) drop(socket, client);
      else held += BASE_BYTES + unsentBytes(client);
    }
  };
  server.on('listening', () => {
    const timer = setInterval(tick, scaled(TICK_MS)).unref();
    server.once('close', () => clearInterval(timer));
  });
}
