import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { SocketReader } from './socket-reader.ts';

const BUFFER_BYTES = 256 * 1024;

export type Buffers = Iterable<Buffer> | AsyncIterable<Buffer>;

/**
 * Writes one buffer at a time, because the source may reuse it. If the child stops reading, this returns with no
 * error: the child's exit code tells why.
 */
export async function feed(stdin: Writable, input: Buffers): Promise<void> {
  stdin.on('error', () => {});
  for await (const data of input) {
    if (await new Promise((resolve) => stdin.write(data, resolve))) return;
  }
  stdin.end();
}

interface OutputSocket {
  /** Give this to the child as its stdout, and then destroy it. */
  childEnd: Socket;
  /** Each buffer is overwritten once the next has been asked for. */
  output: AsyncIterable<Buffer>;
  close(): void;
}

/** A channel for a child's output that allocates nothing, unlike its ordinary stdout. */
export async function outputSocket(): Promise<OutputSocket> {
  const reader = new SocketReader(BUFFER_BYTES);
  const directory = await mkdtemp(join(tmpdir(), 'ingot-'));
  const path = join(directory, 'socket');
  const server = createServer({ pauseOnConnect: true });
  let socket: Socket;
  let childEnd: Socket;
  try {
    await once(server.listen(path), 'listening');
    socket = connect({ path, onread: reader.onread });
    [[childEnd]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
  } finally {
    server.close();
    await rm(directory, { recursive: true });
  }
  socket.on('error', () => {});

  async function* output(): AsyncGenerator<Buffer> {
    yield* reader.read(socket);
    if (socket.errored) throw socket.errored;
  }
  return { childEnd, output: output(), close: () => socket.destroy() };
}
