import { execFile } from 'node:child_process';
import { constants } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { MiB } from '../../../src/contract/protocol/scalars.ts';

/** Starting a program takes about as long as writing this much. */
const MIN_OFFLOAD_BYTES = 4 * MiB;
/** A disk that cannot zero itself takes seconds for this much, and no signal interrupts it meanwhile. */
const MAX_OFFLOAD_BYTES = 1024 * MiB;

declare const WebAssembly: { Memory: new (limits: { initial: number }) => { buffer: ArrayBuffer } };

/** Zeroed memory that O_DIRECT accepts. WebAssembly's is the only kind that Node aligns to a page. */
export function alignedBuffer(length: number): Buffer {
  return Buffer.from(new WebAssembly.Memory({ initial: Math.ceil(length / 65_536) }).buffer, 0, length);
}

export const ZEROS = alignedBuffer(MiB);

/** A block device or a file that stands for one, open for writing. */
export class Device {
  /**
   * After either mode the range reads as zeros, which a discard does not guarantee. Punching a hole lets the device
   * unmap the range, and fails if it cannot do so quickly. Zeroing a range falls back to the kernel's own writes.
   */
  private readonly zeroingModes = ['--punch-hole', '--zero-range'];

  private constructor(
    private readonly path: string,
    private readonly handle: FileHandle,
    /** Offsets and lengths must be multiples of this. */
    readonly alignment: number,
  ) {}

  /** Writes to a block device bypass the page cache, which saves a copy and keeps a small machine's RAM free. */
  static async open(path: string, sectorSize: number): Promise<Device> {
    const direct = (await stat(path)).isBlockDevice();
    const handle = await open(path, constants.O_WRONLY | (direct ? constants.O_DIRECT : 0));
    return new Device(path, handle, direct ? sectorSize : 1);
  }

  /** `data` must be part of an `alignedBuffer`. */
  async write(offset: number, data: Buffer): Promise<void> {
    let done = 0;
    try {
      while (done < data.length) {
        done += (await this.handle.write(data, done, data.length - done, offset + done)).bytesWritten;
      }
    } catch (cause) {
      throw new Error(`Cannot write to ${this.path} at byte ${offset + done}: ${(cause as Error).message}`, { cause });
    }
  }

  /** Makes a range read as zeros, by the fastest means that the device has. */
  async zero(start: number, end: number, signal: AbortSignal): Promise<void> {
    for (let offset = start; offset < end; ) {
      signal.throwIfAborted();
      const length = Math.min(end - offset, MAX_OFFLOAD_BYTES);
      const offloaded = length >= MIN_OFFLOAD_BYTES && (await this.offload(offset, length));
      if (!offloaded) await this.write(offset, ZEROS.subarray(0, length));
      offset += offloaded ? length : Math.min(length, ZEROS.length);
    }
  }

  private async offload(offset: number, length: number): Promise<boolean> {
    for (const mode of [...this.zeroingModes]) {
      try {
        await promisify(execFile)('fallocate', [mode, '-o', String(offset), '-l', String(length), '--', this.path]);
        return true;
      } catch {
        // This hides no fault: a broken device also fails the plain write that follows.
        if (this.zeroingModes[0] === mode) this.zeroingModes.shift();
      }
    }
    return false;
  }

  async flush(): Promise<void> {
    await this.handle.datasync().catch((cause) => {
      throw new Error(`Cannot flush ${this.path}: ${cause.message}`, { cause });
    });
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}
