import type { ClientRequestArgs, IncomingMessage } from 'node:http';
import { connect, type Socket } from 'node:net';
import { MiB } from '../../contract/protocol/scalars.ts';
import { SocketReader } from './socket-reader.ts';

/** For each direct connection, the function that takes it away from Node's HTTP parser. */
const takeovers = new WeakMap<Socket, () => AsyncIterable<Buffer>>();

function connectDirectly({ host, port, timeout }: ClientRequestArgs): Socket {
  const reader = new SocketReader(MiB);
  let parsing = true;
  const socket: Socket = connect({
    host: host ?? undefined,
    port: Number(port),
    timeout,
    onread: {
      buffer: reader.onread.buffer,
      callback(length, buffer) {
        if (!parsing) return reader.onread.callback(length, buffer);
        socket.emit('data', Buffer.from(buffer.subarray(0, length)));
        return true;
      },
    },
  });
  takeovers.set(socket, () => {
    parsing = false;
    return reader.read(socket.resume());
  });
  return socket;
}

/** Options for one request over plain HTTP, whose response `bodyOf` can then read without a copy. */
export const directConnection: ClientRequestArgs = { createConnection: connectDirectly, defaultPort: 80 };

/**
 * A response's body. On a direct connection, a body of a stated length bypasses the parser, which would copy it into
 * new buffers. Each buffer is then overwritten once the next has been asked for.
 */
export async function* bodyOf(response: IncomingMessage): AsyncGenerator<Buffer> {
  const takeOver = takeovers.get(response.socket);
  let left = Number(response.headers['content-length']);
  if (!takeOver || !left || response.complete || response.destroyed || response.headers['transfer-encoding']) {
    return yield* response;
  }
  const rest = takeOver();
  try {
    // Newer versions of Node give one of the buffered chunks at each call, and not all of them.
    const chunks: Buffer[] = [];
    for (let chunk = response.read(); chunk; chunk = response.read()) chunks.push(chunk);
    const parsed = Buffer.concat(chunks);
    left -= parsed.length;
    yield parsed;
    for await (const data of rest) {
      yield data.subarray(0, left);
      left -= data.length;
      if (left <= 0) return;
    }
    throw response.errored ?? new Error('the connection was cut');
  } finally {
    response.destroy();
  }
}
