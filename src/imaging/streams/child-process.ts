import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';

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

/**
 * A channel for a child's output that is read into two reused buffers. A child's ordinary stdout allocates a buffer for
 * every 64 KiB, which for gigabytes costs more than decompressing them. Node accepts `onread` only for a socket that we
 * create.
 */
export async function outputSocket(): Promise<OutputSocket> {
  const buffers = [Buffer.allocUnsafeSlow(BUFFER_BYTES), Buffer.allocUnsafeSlow(BUFFER_BYTES)];
  let turn = 0;
  let unread: Buffer | undefined;
  let wake: (() => void) | undefined;
  const onread = {
    buffer: () => buffers[turn++ % 2] as Buffer,
    callback(length: number, buffer: Uint8Array): boolean {
      unread = (buffer as Buffer).subarray(0, length);
      // If the consumer is not waiting, it is still using the other buffer, so reading must pause.
      const waiting = wake;
      wake = undefined;
      waiting?.();
      return waiting !== undefined;
    },
  };

  const directory = await mkdtemp(join(tmpdir(), 'ingot-'));
  const path = join(directory, 'socket');
  const server = createServer({ pauseOnConnect: true });
  let socket: Socket;
  let childEnd: Socket;
  try {
    await once(server.listen(path), 'listening');
    socket = connect({ path, onread });
    [[childEnd]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
  } finally {
    server.close();
    await rm(directory, { recursive: true });
  }
  socket.on('error', () => {}).on('close', () => wake?.());

  async function* output(): AsyncGenerator<Buffer> {
    while (unread || !socket.closed) {
      if (!unread) await new Promise<void>((resolve) => (wake = resolve));
      const data = unread;
      unread = undefined;
      socket.resume();
      if (data) yield data;
    }
    if (socket.errored) throw socket.errored;
  }
  return { childEnd, output: output(), close: () => socket.destroy() };
}
