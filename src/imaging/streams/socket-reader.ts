import type { OnReadOpts, Socket } from 'node:net';

/**
 * Reads a socket into two reused buffers. An ordinary socket allocates a buffer for every 64 KiB, which for gigabytes
 * costs more than decompressing them. Node accepts `onread` only for a socket that we create.
 */
export class SocketReader {
  readonly onread: OnReadOpts;
  private unread?: Buffer;
  private wake?: () => void;

  constructor(bufferBytes: number) {
    const buffers = [Buffer.allocUnsafeSlow(bufferBytes), Buffer.allocUnsafeSlow(bufferBytes)];
    let turn = 0;
    this.onread = {
      buffer: () => buffers[turn++ % 2] as Buffer,
      callback: (length, buffer) => {
        this.unread = (buffer as Buffer).subarray(0, length);
        // If the consumer is not waiting, it is still using the other buffer, so reading must pause.
        const waiting = this.wake;
        this.wake = undefined;
        waiting?.();
        return waiting !== undefined;
      },
    };
  }

  /** Reads until the socket closes. Each buffer is overwritten once the next has been asked for. */
  async *read(socket: Socket): AsyncGenerator<Buffer> {
    let closed = socket.closed;
    socket.on('close', () => {
      closed = true;
      this.wake?.();
    });
    while (this.unread || !closed) {
      if (!this.unread) await new Promise<void>((resolve) => (this.wake = resolve));
      const data = this.unread;
      this.unread = undefined;
      socket.resume();
      if (data) yield data;
    }
  }
}
