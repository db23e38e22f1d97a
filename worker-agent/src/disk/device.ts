import { execFile } from 'node:child_process';
import { constants } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { optionalLibrary, pooled } from '../../../src/imaging/native/library.ts';
import { alignedBuffer } from '../../../src/imaging/slabs.ts';

/** Starting a program takes about as long as writing this much. */
const MIN_OFFLOAD_BYTES = 4 * MiB;
/** A disk that cannot zero itself takes seconds for this much, and no signal interrupts it meanwhile. */
const MAX_OFFLOAD_BYTES = 1024 * MiB;

export const ZEROS = alignedBuffer(MiB);

/** FALLOC_FL_PUNCH_HOLE and FALLOC_FL_ZERO_RANGE, with FALLOC_FL_KEEP_SIZE where the program `fallocate` adds it. */
const MODES = { '--punch-hole': 0x03, '--zero-range': 0x10 };
type Mode = keyof typeof MODES;

const loadFallocate = optionalLibrary(null, (libc) => pooled(libc, 'int fallocate(int, int, int64_t, int64_t)'));

/** A block device or a file that stands for one, open for writing. */
export class Device {
  /**
   * After either mode the range reads as zeros, which a discard does not guarantee. Punching a hole lets the device
   * unmap the range, and fails if it cannot do so quickly. Zeroing a range falls back to the kernel's own writes.
   */
  private readonly zeroingModes: Mode[] = ['--punch-hole', '--zero-range'];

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
      if (await this.fallocate(mode, offset, length)) return true;
      // This hides no fault: a broken device also fails the plain write that follows.
      if (this.zeroingModes[0] === mode) this.zeroingModes.shift();
    }
    return false;
  }

  private async fallocate(mode: Mode, offset: number, length: number): Promise<boolean> {
    const call = await loadFallocate();
    if (call) return (await call(this.handle.fd, MODES[mode], offset, length)) === 0;
    const args = [mode, '-o', String(offset), '-l', String(length), '--', this.path];
    return promisify(execFile)('fallocate', args).then(
      () => true,
      () => false,
    );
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
