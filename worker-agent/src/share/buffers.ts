import type { Part } from '../../../src/contract/protocol/sharing.ts';

export const longestOf = (parts: Part[]): number => parts.reduce((max, { length }) => Math.max(max, length), 1);

/** A new buffer for each part would outlive the young generation, and tens of megabytes would wait for the collector. */
export class PartBuffers {
  private readonly spare: Buffer[] = [];
  private readonly length: number;

  constructor(parts: Part[]) {
    this.length = longestOf(parts) + 1;
  }

  /** It is longer than any part. One that is never given back is just garbage. */
  take(): Buffer {
    return this.spare.pop() ?? Buffer.allocUnsafeSlow(this.length);
  }

  /** `data` is any slice of a buffer from `take`. */
  give(data: Buffer): void {
    this.spare.push(Buffer.from(data.buffer));
  }
}
