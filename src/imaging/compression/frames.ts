import { HEAD } from '../layout.ts';
import type { ImageSink, Lane } from '../sink.ts';
import type { Buffers } from '../streams/child-process.ts';
import { decompress } from './decompress.ts';

/** Compressed data that stands alone, so that it can be decompressed apart from the rest of its image. */
export interface Frame {
  parts: Buffers;
  /** Where its content goes, in order. */
  extents: [offset: number, length: number][];
}

type Framing = 'zstd' | 'xz';

/** Runs the frames through one process and writes each where it belongs. */
export async function writeFrames(
  framing: Framing,
  frames: AsyncIterator<Frame>,
  write: Lane['write'],
  signal: AbortSignal,
): Promise<void> {
  const first = await frames.next();
  if (first.done) return;
  const awaited: { offset: number; left: number }[] = [];
  async function* input(): AsyncGenerator<Buffer> {
    for (let next: IteratorResult<Frame> = first; !next.done; next = await frames.next()) {
      for (const [offset, left] of next.value.extents) awaited.push({ offset, left });
      yield* next.value.parts;
    }
  }
  for await (const data of decompress(framing, input(), signal)) {
    for (let done = 0; done < data.length; ) {
      const [extent] = awaited;
      if (!extent) throw new Error(`The image is corrupt: a part of its ${framing} data holds more than it should`);
      const length = Math.min(extent.left, data.length - done);
      await write(extent.offset, data.subarray(done, done + length));
      done += length;
      extent.offset += length;
      extent.left -= length;
      if (extent.left === 0) awaited.shift();
    }
  }
  if (awaited.length) throw new Error(`The image is corrupt: a part of its ${framing} data holds less than it should`);
}

/**
 * Shares frames out among several processes. The first frame starts the disk, and no other is written ahead of the
 * disk's head, so that a partition table that does not suit the disk is still refused before any write.
 */
export async function writeFramesInParallel(
  framing: Framing,
  source: (signal: AbortSignal) => AsyncIterator<Frame>,
  processes: number,
  sink: ImageSink,
  caller: AbortSignal,
): Promise<void> {
  const failed = new AbortController();
  const signal = AbortSignal.any([caller, failed.signal]);
  const frames = source(signal);
  let headIsIn = (): void => {};
  const head = new Promise<void>((resolve) => (headIsIn = resolve));
  const run = async (_: unknown, index: number): Promise<void> => {
    const lane = sink.lane();
    const write: Lane['write'] = async (offset, data) => {
      if (index > 0) await head;
      signal.throwIfAborted();
      await lane.write(offset, data);
      if (offset + data.length >= HEAD) headIsIn();
    };
    await writeFrames(framing, frames, write, signal)
      .then(() => lane.end())
      .catch((error) => failed.abort(error));
    if (index === 0) headIsIn();
  };
  await Promise.all(Array.from({ length: processes }, run));
  signal.throwIfAborted();
}
