import { formatBytes } from '../../../src/protocol/scalars.ts';
import { alignedBuffer, Device, MiB, ZEROS } from './device.ts';
import { type Layout, layoutOf } from './layout.ts';
import type { ImageSink, Lane } from './sink.ts';

export interface Target {
  /** The name in messages. */
  device: string;
  path: string;
  size: number;
  /** Undefined for a file that takes an image made for any. */
  sectorSize?: number;
}

/** Where partition tables and boot code live. */
const HEAD = MiB;
/** Data is gathered, tested for zeros and written in pieces that end on multiples of this. */
const SLAB = MiB;
/** Bounds both the memory and the writes in flight. */
const SLABS = 8;

export type Range = [start: number, end: number];

/**
 * Puts an image on a disk so that it can boot only once it is whole: the disk's head is cleared before any other
 * write, and the image's head stays in memory until `commit`.
 */
export class DiskWriter implements ImageSink {
  private readonly head = alignedBuffer(HEAD);
  private readonly free: Buffer[];
  private readonly inFlight = new Set<Promise<void>>();
  private readonly written: Range[] = [];
  private cleared?: Promise<void>;
  private failure?: unknown;

  private constructor(
    private readonly device: Device,
    private readonly target: Target,
    private readonly signal: AbortSignal,
    private readonly willWrite: () => void,
  ) {
    const memory = alignedBuffer(SLAB * SLABS);
    this.free = Array.from({ length: SLABS }, (_, index) => memory.subarray(index * SLAB, (index + 1) * SLAB));
  }

  static async open(target: Target, signal: AbortSignal, willWrite: () => void = () => {}): Promise<DiskWriter> {
    return new DiskWriter(await Device.open(target.path, target.sectorSize ?? 512), target, signal, willWrite);
  }

  expect(size: number): void {
    const { device, size: room } = this.target;
    if (size <= room) return;
    const exactly = (bytes: number) => `${formatBytes(bytes)} (${bytes} bytes)`;
    throw new Error(
      `${device} is too small: it holds ${exactly(room)} and the image needs at least ${exactly(size)}. ` +
        'Choose a larger disk or a smaller image',
    );
  }

  lane(): Lane {
    let slab: Buffer | undefined;
    let start = 0;
    let filled = 0;
    const end = async (): Promise<void> => {
      const full = slab;
      slab = undefined;
      if (full) await this.submit(full, start, filled);
    };
    const write = async (offset: number, data: Buffer): Promise<void> => {
      this.expect(offset + data.length);
      if (offset !== start + filled) await end();
      for (let done = 0; done < data.length; ) {
        if (!slab) [slab, start, filled] = [await this.takeSlab(), offset + done, 0];
        const length = Math.min(data.length - done, SLAB - ((start + filled) % SLAB));
        slab.set(data.subarray(done, done + length), filled);
        done += length;
        filled += length;
        if ((start + filled) % SLAB === 0) await end();
      }
    };
    return { write, end };
  }

  /** Zeroes all that the image left out, and then writes its head. Call it only for a verified image. */
  async commit(size: number): Promise<Layout | undefined> {
    this.expect(size);
    const layout = this.checkLayout();
    if (layout && layout.end > size) {
      throw new Error(
        `The image is truncated: its partitions end at byte ${layout.end}, but it has only ${size}. Fetch or build it again`,
      );
    }
    await this.clearHead();
    const end = this.aligned(size);
    let covered = HEAD;
    for (const [from, to] of [...this.dataRanges(), [end, end] as Range]) {
      const start = covered;
      while (this.inFlight.size >= SLABS) await Promise.race(this.inFlight);
      if (from > start) this.track(this.device.zero(start, from, this.signal));
      covered = Math.max(covered, to);
    }
    await Promise.all(this.inFlight);
    await this.device.flush();
    this.throwIfStopped();
    await this.device.write(0, this.head.subarray(0, end));
    await this.device.flush();
    return layout;
  }

  /** The parts beyond the head that were given data, in order. */
  dataRanges(): Range[] {
    return this.written.sort(([a], [b]) => a - b);
  }

  /** Nothing is written after this resolves. */
  async close(): Promise<void> {
    this.failure ??= new Error('The disk is closed');
    await Promise.allSettled([this.cleared, ...this.inFlight]);
    await this.device.close();
  }

  private checkLayout(): Layout | undefined {
    const layout = layoutOf(this.head);
    const { device, sectorSize } = this.target;
    if (layout && sectorSize && layout.sectorSize !== sectorSize) {
      throw new Error(
        `The image's partition table counts ${layout.sectorSize}-byte sectors, but ${device} has ${sectorSize}-byte ` +
          `sectors${sectorSize === 4096 ? ' (4Kn)' : ''}, so no partition would be found. ` +
          'Use an image made for this sector size, or another disk',
      );
    }
    this.expect(layout?.diskSize ?? 0);
    return layout;
  }

  private clearHead(): Promise<void> {
    this.cleared ??= (async () => {
      this.checkLayout();
      this.throwIfStopped();
      this.willWrite();
      await this.device.write(0, ZEROS.subarray(0, Math.min(HEAD, this.target.size)));
      await this.device.flush();
    })();
    return this.cleared;
  }

  private async takeSlab(): Promise<Buffer> {
    while (this.free.length === 0) await Promise.race(this.inFlight);
    this.throwIfStopped();
    return this.free.pop() as Buffer;
  }

  private async submit(slab: Buffer, start: number, length: number): Promise<void> {
    if (start < HEAD) slab.copy(this.head, start, 0, length);
    else await this.clearHead();
    if (start < HEAD || slab.compare(ZEROS, 0, length, 0, length) === 0) {
      this.free.push(slab);
      return;
    }
    this.throwIfStopped();
    if (start !== this.aligned(start)) {
      throw new Error(`The image's clusters are smaller than the sectors of ${this.target.device}. Convert it to raw`);
    }
    const data = slab.subarray(0, this.aligned(length)).fill(0, length);
    const last = this.written.at(-1);
    if (last?.[1] === start) last[1] += data.length;
    else this.written.push([start, start + data.length]);
    this.track(this.device.write(start, data).finally(() => this.free.push(slab)));
  }

  private track(work: Promise<void>): void {
    const tracked: Promise<void> = work
      .catch((error) => {
        this.failure ??= error;
      })
      .finally(() => this.inFlight.delete(tracked));
    this.inFlight.add(tracked);
  }

  private aligned(bytes: number): number {
    return Math.ceil(bytes / this.device.alignment) * this.device.alignment;
  }

  private throwIfStopped(): void {
    this.signal.throwIfAborted();
    if (this.failure) throw this.failure;
  }
}
