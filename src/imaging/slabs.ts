import { MiB } from '../contract/protocol/scalars.ts';
import type { Lane } from './sink.ts';

/** Data is gathered, tested for zeros and passed on in pieces that never cross a multiple of this. */
export const SLAB = MiB;

const ZEROS = Buffer.alloc(SLAB);

declare const WebAssembly: { Memory: new (limits: { initial: number }) => { buffer: ArrayBuffer } };

const alignedMemories = new WeakSet<ArrayBufferLike>();

/** Zeroed memory that O_DIRECT accepts. WebAssembly's is the only kind that Node aligns to a page. */
export function alignedBuffer(length: number): Buffer {
  const { buffer } = new WebAssembly.Memory({ initial: Math.ceil(length / 65_536) });
  alignedMemories.add(buffer);
  return Buffer.from(buffer, 0, length);
}

/** Whether `data` is whole sectors of an `alignedBuffer`. */
export function isAligned(data: Buffer, sectorSize: number): boolean {
  return alignedMemories.has(data.buffer) && data.byteOffset % sectorSize === 0 && data.length % sectorSize === 0;
}

export function isZeros(data: Buffer): boolean {
  return data.equals(ZEROS.subarray(0, data.length));
}

/**
 * A lane that gathers consecutive writes in buffers (slabs) from `take`. A byte's position in its slab is its disk
 * offset modulo `SLAB`. `submit` gets each slab back with the part that holds data, which is empty if it was all zeros.
 */
export function slabLane(
  take: () => Promise<Buffer>,
  submit: (start: number, data: Buffer, slab: Buffer) => Promise<void>,
): Lane {
  let slab: Buffer | undefined;
  let start = 0;
  let next = 0;
  let blank = true;
  const end = async (): Promise<void> => {
    const full = slab;
    slab = undefined;
    const from = start % SLAB;
    if (full) await submit(start, full.subarray(from, blank ? from : from + next - start), full);
  };
  const write = async (offset: number, data: Buffer): Promise<void> => {
    if (offset !== next) await end();
    for (next = offset; next < offset + data.length; ) {
      if (!slab) [slab, start, blank] = [await take(), next, true];
      const at = next % SLAB;
      const part = data.subarray(next - offset, next - offset + SLAB - at);
      // Most of an image is zeros, so they are not even copied unless they share a slab with data.
      if (!blank || !isZeros(part)) {
        if (blank) slab.fill(0, start % SLAB, at);
        slab.set(part, at);
        blank = false;
      }
      next += part.length;
      if (next % SLAB === 0) await end();
    }
  };
  return { write, end };
}
