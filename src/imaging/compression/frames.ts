import { HEAD } from '../layout.ts';
import type { ImageSink, Lane } from '../sink.ts';
import type { Buffers } from '../streams/child-process.ts';
import { decompress } from './decompress.ts';

/** A self-contained piece of compressed data, which can be decompressed without the rest of its image. */
export interface Frame {
  parts: Buffers;
  /** Where its content goes, in order. */
  extents: [offset: number, length: number][];
}

type Framing = 'zstd' | 'xz';

export function wrongLength(framing: Framing, how: 'more' | 'less'): Error {
  return new Error(`The image is corrupt: a part of its ${framing} data holds ${how} than it should`);
}

/** Decompresses the frames as one stream, and writes the content of each to its extents. */
export async function writeFrames(
  framing: Framing,
  frames: AsyncIterator<Frame>,
  write: Lane['write'],
  signal: AbortSignal,
): Promise<void> {
  const first = await frames.next();
  if (first.done) return;
  const pending: { offset: number; left: number }[] = [];
  async function* input(): AsyncGenerator<Buffer> {
    for (let next: IteratorResult<Frame> = first; !next.done; next = await frames.next()) {
      for (const [offset, left] of next.value.extents) pending.push({ offset, left });
      yield* next.value.parts;
    }
  }
  for await (const data of decompress(framing, input(), signal)) {
    for (let done = 0; done < data.length; ) {
      const [extent] = pending;
      if (!extent) throw wrongLength(framing, 'more');
      const length = Math.min(extent.left, data.length - done);
      await write(extent.offset, data.subarray(done, done + length));
      done += length;
      extent.offset += length;
      extent.left -= length;
      if (extent.left === 0) pending.shift();
    }
  }
  if (pending.length) throw wrongLength(framing, 'less');
}

/**
 * Runs the worker that `prepare` returns in several lanes. The first lane must get the disk's head, and the others wait
 * until the sink has it, so that a partition table that does not suit the disk is refused before any write.
 */
export async function inLanes(
  count: number,
  sink: ImageSink,
  caller: AbortSignal,
  prepare: (signal: AbortSignal) => (write: Lane['write']) => Promise<void>,
): Promise<void> {
  const failed = new AbortController();
  const signal = AbortSignal.any([caller, failed.signal]);
  const work = prepare(signal);
  let markHeadWritten = (): void => {};
  const headWritten = new Promise<void>((resolve) => (markHeadWritten = resolve));
  const run = async (_: unknown, index: number): Promise<void> => {
    const lane = sink.lane();
    const write: Lane['write'] = async (offset, data) => {
      if (index > 0) await headWritten;
      signal.throwIfAborted();
      await lane.write(offset, data);
      if (offset + data.length >= HEAD) markHeadWritten();
    };
    await work(write)
      .then(() => lane.end())
      .catch((error) => failed.abort(error));
    if (index === 0) markHeadWritten();
  };
  await Promise.all(Array.from({ length: count }, run));
  signal.throwIfAborted();
}

/** Decompresses the frames in several lanes. The first frame holds the disk's head. */
export function writeFramesInParallel(
  framing: Framing,
  source: (signal: AbortSignal) => AsyncIterator<Frame>,
  processes: number,
  sink: ImageSink,
  caller: AbortSignal,
): Promise<void> {
  return inLanes(processes, sink, caller, (signal) => {
    const frames = source(signal);
    return (write) => writeFrames(framing, frames, write, signal);
  });
}
