import { availableParallelism } from 'node:os';
import { MiB } from '../../contract/protocol/scalars.ts';
import { type Libzstd, loadLibzstd } from '../native/libzstd.ts';
import type { ImageSink, Lane } from '../sink.ts';
import { alignedBuffer } from '../slabs.ts';
import { untilAborted } from '../streams/until-aborted.ts';
import { type Frame, inLanes, writeFrames, wrongLength } from './frames.ts';

/** A zstd frame in memory. It is never changed here. */
export interface WholeFrame {
  data: Buffer;
  extents: Frame['extents'];
  /** Called once `data` is no longer needed. */
  release?(): void;
}

/** Each decompresses about 1 GB/s. */
const PROCESSES = Math.min(3, availableParallelism());
/** More than that, because these also wait for the disk. */
const LANES = 4;
/** The library's frames hold 4 MiB. */
const MAX_CONTENT_BYTES = 16 * MiB;

/** Decompresses into memory that the disk can write from, so the content is never copied. */
async function writeInPlace(zstd: Libzstd, frames: AsyncIterator<WholeFrame>, write: Lane['write']): Promise<void> {
  // Only the pages that are used take memory.
  const content = alignedBuffer(MAX_CONTENT_BYTES);
  for (let next = await frames.next(); !next.done; next = await frames.next()) {
    const { data, extents, release } = next.value;
    const expected = extents.reduce((sum, [, length]) => sum + length, 0);
    const actual = await zstd.decompress(data, content);
    release?.();
    if (actual !== expected) throw wrongLength('zstd', actual > expected ? 'more' : 'less');
    let at = 0;
    for (const [offset, length] of extents) {
      await write(offset, content.subarray(at, at + length));
      at += length;
    }
  }
}

function* thenRelease({ data, release }: WholeFrame): Generator<Buffer> {
  yield data;
  release?.();
}

async function* inParts(frames: AsyncIterable<WholeFrame>): AsyncGenerator<Frame> {
  for await (const frame of frames) yield { parts: thenRelease(frame), extents: frame.extents };
}

/**
 * Decompresses frames and writes them to the sink. The first must hold the disk's head, and the others may come in any
 * order. A few are held at once. After a failure this does not wait for `frames`, which the caller must then stop.
 */
export async function writeZstdFrames(
  frames: AsyncIterable<WholeFrame>,
  sink: ImageSink,
  caller: AbortSignal,
): Promise<void> {
  const zstd = await loadLibzstd();
  await inLanes(zstd ? LANES : PROCESSES, sink, caller, (signal) => {
    const whole = untilAborted(frames, signal);
    const parts = inParts(whole);
    return (write) => (zstd ? writeInPlace(zstd, whole, write) : writeFrames('zstd', parts, write, signal));
  });
}
