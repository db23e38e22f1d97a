/** Reads a stream at increasing positions, and keeps the last `capacity` bytes so that a read can go back a little. */
export class Window {
  private readonly iterator: AsyncIterator<Buffer>;
  /** The ring, and then room to make a read that wraps around contiguous. */
  private readonly memory: Buffer;
  private readonly ring: Buffer;
  private unread: Buffer = Buffer.alloc(0);
  private end = 0;
  /** Nothing before this was kept. */
  private keptFrom = 0;

  constructor(stream: AsyncIterable<Buffer>, capacity: number) {
    this.iterator = stream[Symbol.asyncIterator]();
    this.memory = Buffer.allocUnsafeSlow(2 * capacity);
    this.ring = this.memory.subarray(0, capacity);
  }

  hasPassed(position: number): boolean {
    return position < Math.max(this.keptFrom, this.end - this.ring.length);
  }

  /** The result is shorter than `length` only at the end of the stream. It is valid until the next read. */
  async read(position: number, length: number): Promise<Buffer> {
    const { ring } = this;
    while (this.end < position + length && (await this.hasMore())) {
      const copied = this.unread.copy(ring, this.end % ring.length, 0, position + length - this.end);
      this.unread = this.unread.subarray(copied);
      this.end += copied;
    }
    const from = position % ring.length;
    const to = from + Math.max(0, Math.min(length, this.end - position));
    if (to > ring.length) ring.copy(this.memory, ring.length, 0, to - ring.length);
    return this.memory.subarray(from, to);
  }

  /**
   * Reads up to `length` bytes, and none only at the end of the stream. It avoids a copy where it can, and then no later
   * read can go back.
   */
  async take(position: number, length: number): Promise<Buffer> {
    if (position !== this.end) return this.read(position, length);
    await this.hasMore();
    const data = this.unread.subarray(0, length);
    this.unread = this.unread.subarray(data.length);
    this.end += data.length;
    this.keptFrom = this.end;
    return data;
  }

  /** All that follows `position`. */
  async *rest(position: number): AsyncGenerator<Buffer> {
    yield await this.read(position, this.end - position);
    yield this.unread;
    yield* { [Symbol.asyncIterator]: () => this.iterator };
  }

  /** Reads to the end, because the checksum covers the whole file. */
  async drain(): Promise<void> {
    while (!(await this.iterator.next()).done);
  }

  private async hasMore(): Promise<boolean> {
    while (this.unread.length === 0) {
      const next = await this.iterator.next();
      if (next.done) return false;
      this.unread = next.value;
    }
    return true;
  }
}
