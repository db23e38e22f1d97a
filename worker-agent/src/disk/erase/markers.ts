import { randomFillSync } from 'node:crypto';
import { constants } from 'node:fs';
import { alignedBuffer } from '../../../../src/imaging/slabs.ts';
import { Device } from '../device.ts';
import type { LocalDisk } from '../disks.ts';
import { withFile } from '../raw.ts';

const BLOCK = 4096;
/** A hard disk takes about three seconds to visit this many places. */
const PLACES = 256;

/**
 * Verifies an erase with blocks of known content, written all over the disk before it. Looking for zeros is not enough:
 * a cryptographic erase leaves random bytes, and unused blocks are zeros even if the drive did nothing.
 */
export class Markers {
  private readonly memory = alignedBuffer(2 * BLOCK);
  private readonly marker = randomFillSync(this.memory.subarray(0, BLOCK));
  private readonly shifts = Array.from({ length: PLACES }, Math.random);

  /** The first block, the last, and a random one in each of `PLACES` equal ranges. */
  private offsets({ size, sectorSize }: LocalDisk): number[] {
    const blocks = Math.floor(size / BLOCK);
    if (blocks === 0) return [];
    const last = Math.floor((size - BLOCK) / sectorSize) * sectorSize;
    const spread = this.shifts.map((shift, index) => Math.floor(((index + shift) * blocks) / PLACES) * BLOCK);
    return [...new Set([0, ...spread].filter((offset) => offset + BLOCK <= last)), last];
  }

  async write(disk: LocalDisk): Promise<void> {
    const device = await Device.open(disk.path, disk.sectorSize);
    try {
      for (const offset of this.offsets(disk)) await device.write(offset, this.marker);
      await device.flush();
    } finally {
      await device.close();
    }
  }

  /** Bypasses the page cache. Returns the offset of the first place that is not erased, if there is one. */
  findRemains(disk: LocalDisk, expected: 'zeros' | 'anything else'): Promise<number | undefined> {
    const block = this.memory.subarray(BLOCK);
    const zeros = Buffer.alloc(BLOCK);
    return withFile(disk.path, constants.O_RDONLY | (disk.kind === 'file' ? 0 : constants.O_DIRECT), async (file) => {
      for (const offset of this.offsets(disk)) {
        const { bytesRead } = await file.read(block, 0, BLOCK, offset);
        if (bytesRead < BLOCK) throw new Error(`it cannot be read at byte ${offset}`);
        if (expected === 'zeros' ? !block.equals(zeros) : block.equals(this.marker)) return offset;
      }
      return undefined;
    });
  }
}
