import { availableParallelism } from 'node:os';
import type { ImageSink } from '../sink.ts';
import { untilAborted } from '../streams/until-aborted.ts';
import { type Frame, writeFramesInParallel } from './frames.ts';

/** A zstd frame in memory. It is never changed here. */
export interface WholeFrame {
  data: Buffer;
  extents: Frame['extents'];
}

/** Each decompresses about 1 GB/s. */
const DECOMPRESSORS = Math.min(3, availableParallelism());

/**
 * Decompresses frames and writes them to the sink. The first must hold the disk's head, and the others may come in any
 * order. At most `DECOMPRESSORS` are held at once. After a failure this does not wait for `frames`, which the caller
 * must then stop.
 */
export async function writeZstdFrames(
  frames: AsyncIterable<WholeFrame>,
  sink: ImageSink,
  signal: AbortSignal,
): Promise<void> {
  async function* source(stop: AbortSignal): AsyncGenerator<Frame> {
    for await (const { data, extents } of untilAborted(frames, stop)) yield { parts: [data], extents };
  }
  await writeFramesInParallel('zstd', source, DECOMPRESSORS, sink, signal);
}
