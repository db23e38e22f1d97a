import { availableParallelism } from 'node:os';
import { BLOB_PATH, type Chunk, imageIndex } from '../../../src/contract/protocol/image.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { Digests } from '../../../src/imaging/checksum.ts';
import { type Frame, writeFramesInParallel } from '../../../src/imaging/compression/frames.ts';
import type { DecodeContext } from '../../../src/imaging/decode.ts';
import { download, HttpError, type HttpOptions } from '../../../src/imaging/http/download.ts';
import type { DecodedImage, ImageSink } from '../../../src/imaging/sink.ts';

interface LibraryImage {
  name: string;
  /** The digest of its index. It came over TLS, and vouches for all that is fetched here in the clear. */
  index: string;
  server: { bootUrl: string; token: string };
}

const MAX_BLOB_BYTES = 64 * MiB;
/** Each decompresses about 1 GB/s. */
const PROCESSES = Math.min(3, availableParallelism());
const MAX_PARALLEL_FETCHES = 3;
/** Long enough for a server to restart. */
const RETRY_DELAYS_MS = [100, 500, 1000, 2000, 4000, 8000, 15_000, 30_000, 30_000, 30_000];
const MAX_FETCHES = 3;

/** What does not fit in `room` counts in the digest alone, which then cannot be the right one. */
async function receive(url: string, http: HttpOptions, room: Buffer): Promise<{ data: Buffer; actual: string }> {
  const digests = new Digests();
  let kept = 0;
  for await (const part of digests.read((await download(url, http)).body)) {
    if (digests.bytes > MAX_BLOB_BYTES) throw new Error(`${url} is longer than any chunk or index`);
    kept += part.copy(room, kept);
  }
  return { data: room.subarray(0, kept), actual: digests.verify(url) };
}

async function fetchBlob(image: LibraryImage, digest: string, room: Buffer, context: DecodeContext): Promise<Buffer> {
  const { token } = image.server;
  const headers: Record<string, string> = { authorization: `Bearer ${token}` };
  const { signal, log } = context;
  for (let fetches = 1; ; fetches++) {
    const http = { signal, log, headers, proxy: false as const, retryDelaysMs: RETRY_DELAYS_MS };
    const { bootUrl } = image.server;
    const received = await receive(bootUrl + BLOB_PATH + digest, http, room).catch((error: unknown) => {
      // The agent has moved to another replica meanwhile.
      if (image.server.bootUrl !== bootUrl) return undefined;
      if (!(error instanceof HttpError && error.status === 404)) throw error;
      throw new Error(`The image "${image.name}" has left the library since this workflow was created. Create another`);
    });
    if (!received) return fetchBlob(image, digest, room, context);
    const { data, actual } = received;
    if (actual === digest) return data;
    const message = `Checksum mismatch for a chunk of "${image.name}": expected ${digest}, actual ${actual}`;
    if (fetches === MAX_FETCHES) throw new Error(message);
    log(`${message}; fetching it again`);
    // The server then passes over its cached copy, which may be the damaged one.
    headers['cache-control'] = 'no-cache';
  }
}

/** Fetches, verifies and writes a library image, several chunks at a time. A fault costs one chunk at most. */
export async function copyFromLibrary(
  image: LibraryImage,
  sink: ImageSink,
  context: DecodeContext,
): Promise<DecodedImage> {
  const text = await fetchBlob(image, image.index, Buffer.allocUnsafeSlow(MAX_BLOB_BYTES), context);
  const { size, digest, chunks } = imageIndex.parse(JSON.parse(text.toString()));
  sink.expect(size);

  const total = chunks.reduce((sum, { length }) => sum + length, 0);
  const longest = chunks.reduce((most, { length }) => Math.max(most, length), 0);
  // A new buffer for each chunk would outlive the young generation, and keep the full collector busy.
  const spare: Buffer[] = [];
  function* lent(frame: Buffer): Generator<Buffer> {
    yield frame;
    spare.push(Buffer.from(frame.buffer));
  }
  async function* frames(signal: AbortSignal): AsyncGenerator<Frame> {
    const ahead: Promise<Buffer>[] = [];
    let started = 0;
    let fetched = 0;
    for (const { extents } of chunks) {
      while (ahead.length < MAX_PARALLEL_FETCHES && started < chunks.length) {
        const { digest } = chunks[started++] as Chunk;
        const room = spare.pop() ?? Buffer.allocUnsafeSlow(longest);
        const fetching = fetchBlob(image, digest, room, { ...context, signal });
        // Its failure is met when its turn comes.
        fetching.catch(() => undefined);
        ahead.push(fetching);
      }
      const frame = await (ahead.shift() as Promise<Buffer>);
      fetched += frame.length;
      context.progress(fetched, total);
      yield { parts: lent(frame), extents };
    }
  }
  await writeFramesInParallel('zstd', frames, PROCESSES, sink, context.signal);
  return { size, digest };
}
