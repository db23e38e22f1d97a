import type { Buffers } from './child-process.ts';

/** Reads a stream ahead into a circular buffer, so that a consumer gets at once all that came while it was busy. */
export class Ring {
  private readonly memory: Buffer;
  private filled = 0;
  private used = 0;
  private ended = false;
  private failure?: { error: unknown };
  /** One side waits only while the ring is full, and the other only while it is empty. */
  private wake = (): void => {};

  constructor(stream: Buffers, capacity: number) {
    this.memory = Buffer.allocUnsafeSlow(capacity);
    this.fill(stream).catch((error) => this.stop(error));
  }

  /** What can be read without waiting. It stays valid until it is skipped. */
  get ready(): Buffer {
    if (this.failure) throw this.failure.error;
    const at = this.used % this.memory.length;
    return this.memory.subarray(at, at + this.filled - this.used);
  }

  /** Waits for data. The result is empty at the end of the stream. */
  async next(): Promise<Buffer> {
    while (this.filled === this.used && !this.ended && !this.failure) await this.change();
    return this.ready;
  }

  skip(length: number): void {
    this.used += length;
    this.wake();
  }

  /** Ends the stream when it next yields, and makes every read throw `error`. */
  stop(error: unknown): void {
    this.failure ??= { error };
    this.wake();
  }

  private async fill(stream: Buffers): Promise<void> {
    const { memory } = this;
    for await (const data of stream) {
      for (let done = 0; done < data.length; ) {
        while (this.filled - this.used === memory.length && !this.failure) await this.change();
        if (this.failure) return;
        const room = memory.length - (this.filled - this.used);
        const copied = data.copy(memory, this.filled % memory.length, done, done + room);
        done += copied;
        this.filled += copied;
        this.wake();
      }
    }
    this.ended = true;
    this.wake();
  }

  private change(): Promise<void> {
    return new Promise((resolve) => (this.wake = resolve));
  }
}
