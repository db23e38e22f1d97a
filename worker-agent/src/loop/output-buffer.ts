import { MiB } from '../../../src/contract/protocol/scalars.ts';

const CHUNK_BYTES = 64 * 1024;
/** How much unsent output is kept from each end. The machine's RAM is small, and the server may be unreachable. */
const KEPT_BYTES = 4 * MiB;

interface Chunk {
  offset: number;
  data: Buffer;
}

/** Holds an attempt's output until the server has stored it. When it is full, it drops output from the middle. */
export class OutputBuffer {
  private chunks: Chunk[] = [];
  private end = 0;

  get isEmpty(): boolean {
    return this.chunks.length === 0;
  }

  get hasFullChunk(): boolean {
    return this.chunks.length > 1;
  }

  append(data: Buffer): void {
    for (let rest = data; rest.length > 0; ) {
      const last = this.chunks.at(-1);
      const free = last ? CHUNK_BYTES - last.data.length : 0;
      const part = rest.subarray(0, free || CHUNK_BYTES);
      if (last && free > 0) last.data = Buffer.concat([last.data, part]);
      else this.chunks.push({ offset: this.end, data: Buffer.from(part) });
      this.end += part.length;
      rest = rest.subarray(part.length);
      if (this.chunks.length > (2 * KEPT_BYTES) / CHUNK_BYTES) this.chunks.splice(KEPT_BYTES / CHUNK_BYTES, 1);
    }
  }

  /** The oldest output that is not stored. */
  next(): Chunk | undefined {
    const [first] = this.chunks;
    return first && { ...first };
  }

  /** Drops the output before `offset`. Returns whether there was any: an acknowledgement can arrive twice. */
  stored(offset: number): boolean {
    const [first] = this.chunks;
    if (!first || offset <= first.offset) return false;
    this.chunks = this.chunks.filter((chunk) => chunk.offset + chunk.data.length > offset);
    const [rest] = this.chunks;
    if (rest && rest.offset < offset) Object.assign(rest, { offset, data: rest.data.subarray(offset - rest.offset) });
    return true;
  }
}
