import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { assertWhole, HEAD, type Layout, layoutOf, sectorSizeProblem } from '../../../src/imaging/layout.ts';
import { assertImage } from '../../../src/imaging/not-an-image.ts';
import type { ImageSink, Lane } from '../../../src/imaging/sink.ts';
import { alignedBuffer, isAligned, SLAB, slabLane } from '../../../src/imaging/slabs.ts';
import { PermanentError } from '../context.ts';
import { Device, ZEROS } from '../disk/device.ts';
import type { LocalDisk } from '../disk/disks.ts';

/** Bounds both the memory and the writes in flight. */
const SLABS = 8;
/** Shorter pieces are gathered in slabs, so that the disk gets few and large writes. */
const MIN_IN_PLACE_BYTES = SLAB / 2;
const BYTES_PER_FLUSH = 32 * SLAB;

type Range = [start: number, end: number];

/**
 * Writes an image so that the disk can boot only once the image is complete: the disk's head is cleared before any
 * other write, and the image's head stays in memory until `commit`.
 */
export class DiskWriter implements ImageSink {
  private readonly head = alignedBuffer(HEAD);
  private readonly free: Buffer[];
  private readonly inFlight = new Set<Promise<void>>();
  private readonly written: Range[] = [];
  /** Sectors that a write covered only in part, by offset. Another lane may bring the rest. */
  private readonly partial = new Map<number, Buffer>();
  private cleared?: Promise<void>;
  private failure?: unknown;
  private unflushed = 0;
  private flushing = false;

  private constructor(
    private readonly device: Device,
    private readonly disk: LocalDisk,
    private readonly signal: AbortSignal,
    private readonly willWrite: () => void,
  ) {
    const memory = alignedBuffer(SLAB * SLABS);
    this.free = Array.from({ length: SLABS }, (_, index) => memory.subarray(index * SLAB, (index + 1) * SLAB));
  }

  static async open(disk: LocalDisk, signal: AbortSignal, willWrite: () => void): Promise<DiskWriter> {
    return new DiskWriter(await Device.open(disk.path, disk.sectorSize), disk, signal, willWrite);
  }

  expect(size: number): void {
    const { device, size: capacity } = this.disk;
    if (size <= capacity) return;
    const exactly = (bytes: number) => `${formatBytes(bytes)} (${bytes} bytes)`;
    throw new Error(
      `${device} is too small: it holds ${exactly(capacity)} and the image needs at least ${exactly(size)}. ` +
        'Choose a larger disk or a smaller image',
    );
  }

  lane(): Lane {
    const { write, end } = slabLane(
      () => this.takeSlab(),
      (start, data, slab) => this.submit(start, data, slab),
    );
    const { alignment } = this.device;
    const fits = (start: number, data: Buffer): boolean =>
      start >= HEAD && start % alignment === 0 && data.length >= MIN_IN_PLACE_BYTES && isAligned(data, alignment);
    return { write: (start, data) => (fits(start, data) ? this.writeInPlace(start, data) : write(start, data)), end };
  }

  /** Zeroes all that the image left out, and then writes its head. Call it only for a verified image. */
  async commit(size: number): Promise<Layout | undefined> {
    this.expect(size);
    const layout = this.checkLayout();
    assertWhole(layout, size);
    await this.clearHead(size);
    const { alignment } = this.device;
    for (const [start, sector] of this.partial) {
      const slab = await this.takeSlab();
      this.writeSlab(start, slab.subarray(0, sector.copy(slab)), slab);
    }
    const end = Math.ceil(size / alignment) * alignment;
    let covered = HEAD;
    for (const [from, to] of [...this.written.sort(([a], [b]) => a - b), [end, end] as Range]) {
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

  /** Nothing is written after this resolves. */
  async close(): Promise<void> {
    this.failure ??= new Error('The disk is closed');
    await Promise.allSettled([this.cleared, ...this.inFlight]);
    await this.device.close();
  }

  private checkLayout(): Layout | undefined {
    const layout = layoutOf(this.head);
    const problem = sectorSizeProblem(layout?.sectorSize, this.disk);
    if (problem) throw new PermanentError(`${problem.text}. ${problem.remedy}`);
    this.expect(layout?.diskSize ?? 0);
    return layout;
  }

  private clearHead(size = HEAD): Promise<void> {
    this.cleared ??= (async () => {
      // `decodeImage` has not checked the content of a qcow2 file, or a library image that an older version imported.
      assertImage('The image', this.head.subarray(0, size));
      this.checkLayout();
      this.throwIfStopped();
      this.willWrite();
      await this.device.write(0, ZEROS.subarray(0, Math.min(HEAD, this.disk.size)));
      await this.device.flush();
    })();
    return this.cleared;
  }

  private async takeSlab(): Promise<Buffer> {
    while (this.free.length === 0) await Promise.race(this.inFlight);
    this.throwIfStopped();
    return this.free.pop() as Buffer;
  }

  private async submit(start: number, data: Buffer, slab: Buffer): Promise<void> {
    this.expect(start + data.length);
    if (start < HEAD) {
      this.head.set(data, start);
      this.free.push(slab);
      return;
    }
    await this.clearHead();
    this.throwIfStopped();
    const { alignment } = this.device;
    const from = Math.min(data.length, (alignment - (start % alignment)) % alignment);
    const to = data.length - ((data.length - from) % alignment);
    this.keepPartial(start, data.subarray(0, from));
    this.keepPartial(start + to, data.subarray(to));
    if (to > from) this.writeSlab(start + from, data.subarray(from, to), slab);
    else this.free.push(slab);
  }

  private async writeInPlace(start: number, data: Buffer): Promise<void> {
    this.expect(start + data.length);
    await this.clearHead();
    this.throwIfStopped();
    const writing = this.write(start, data);
    this.track(writing);
    await writing;
  }

  private keepPartial(start: number, data: Buffer): void {
    if (data.length === 0) return;
    const within = start % this.device.alignment;
    const sector = this.partial.get(start - within) ?? Buffer.alloc(this.device.alignment);
    sector.set(data, within);
    this.partial.set(start - within, sector);
  }

  private writeSlab(start: number, data: Buffer, slab: Buffer): void {
    this.track(this.write(start, data).finally(() => this.free.push(slab)));
  }

  private write(start: number, data: Buffer): Promise<void> {
    const last = this.written.at(-1);
    if (last?.[1] === start) last[1] += data.length;
    else this.written.push([start, start + data.length]);
    const writing = this.device.write(start, data);
    this.flushBehind(data.length);
    return writing;
  }

  /** Empties the device's cache while more data arrives, so that little is left for the last flush. */
  private flushBehind(bytes: number): void {
    this.unflushed += bytes;
    if (this.flushing || this.unflushed < BYTES_PER_FLUSH) return;
    [this.flushing, this.unflushed] = [true, 0];
    this.track(this.device.flush().finally(() => (this.flushing = false)));
  }

  private track(work: Promise<void>): void {
    const tracked: Promise<void> = work
      .catch((error) => {
        this.failure ??= error;
      })
      .finally(() => this.inFlight.delete(tracked));
    this.inFlight.add(tracked);
  }

  private throwIfStopped(): void {
    this.signal.throwIfAborted();
    if (this.failure) throw this.failure;
  }
}
