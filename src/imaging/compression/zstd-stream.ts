import { MiB } from '../../contract/protocol/scalars.ts';
import type { Libzstd } from '../native/libzstd.ts';
import type { Buffers } from '../streams/child-process.ts';
import { Ring } from '../streams/ring.ts';

const INPUT_BYTES = 2 * MiB;
const OUTPUT_BYTES = 2 * MiB;

/** Decompresses on the thread pool, one buffer ahead of the caller. Each is overwritten once the next is asked for. */
export async function* zstdStream(zstd: Libzstd, input: Buffers, signal: AbortSignal): AsyncGenerator<Buffer> {
  signal.throwIfAborted();
  const stream = zstd.stream();
  const ring = new Ring(input, INPUT_BYTES);
  let atFrameEnd = false;
  let hasMore = false;

  async function decompressInto(output: Buffer): Promise<Buffer | undefined> {
    for (;;) {
      const data = hasMore ? ring.ready : await ring.next();
      if (data.length === 0 && !hasMore) {
        if (atFrameEnd) return undefined;
        throw new Error('The zstd data is truncated or corrupt (it ends inside a frame)');
      }
      const step = await stream.step(data, output);
      ring.skip(step.read);
      atFrameEnd = step.atFrameEnd;
      hasMore = step.written === output.length && !atFrameEnd;
      if (step.written > 0) return output.subarray(0, step.written);
    }
  }

  let [output, spare] = [Buffer.allocUnsafeSlow(OUTPUT_BYTES), Buffer.allocUnsafeSlow(OUTPUT_BYTES)];
  let next = decompressInto(output);
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => {
    ring.stop(signal.reason);
    // A stopped ring lets no further step begin.
    closed ??= next.then(stream.free, stream.free);
    return closed;
  };
  // The caller may stop reading without ending this generator.
  signal.addEventListener('abort', close);
  try {
    for (let data = await next; data; data = await next) {
      [output, spare] = [spare, output];
      next = decompressInto(output);
      // It is thrown when its turn comes.
      next.catch(() => undefined);
      yield data;
    }
  } finally {
    signal.removeEventListener('abort', close);
    await close();
  }
}
