import { availableParallelism } from 'node:os';
import { BLOB_PATH, type Chunk, imageIndex } from '../../../src/contract/protocol/image.ts';
import { type ImageFacts, imageFacts } from '../../../src/contract/protocol/image-facts.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { Digests } from '../../../src/imaging/checksum.ts';
import { type Frame, writeFramesInParallel } from '../../../src/imaging/compression/frames.ts';
import type { DecodeContext } from '../../../src/imaging/decode.ts';
import { download, HttpError, type HttpOptions } from '../../../src/imaging/http/download.ts';
import type { DecodedImage, ImageSink } from '../../../src/imaging/sink.ts';

interface LibraryImage {
  name: string;
  /** The digest of its index. It came over TLS, so it verifies everything that is fetched here over plain HTTP. */
  index: string;
  server: { bootUrl: string; token: string };
}

const MAX_BLOB_BYTES = 64 * MiB;
/** Each decompresses about 1 GB/s. */
const PROCESSES = Math.min(3, availableParallelism());
const MAX_PARALLEL_FETCHES = 3;
/** Long enough for a server to restart. */
const RETRY_DELAYS_MS = [100, 500, 1000, 2000, 4000, 8000, 15_000, 30_000, 30_000, 30_000];
const MAX_ATTEMPTS = 3;

/** Data that does not fit in `buffer` is still hashed, so an oversized blob fails the digest check. */
async function receive(url: string, http: HttpOptions, buffer: Buffer): Promise<{ data: Buffer; actual: string }> {
  const digests = new Digests();
  let kept = 0;
  for await (const part of digests.read((await download(url, http)).body)) {
    if (digests.bytes > MAX_BLOB_BYTES) throw new Error(`${url} is longer than any chunk or index`);
    kept += part.copy(buffer, kept);
  }
  return { data: buffer.subarray(0, kept), actual: digests.verify(url) };
}

async function fetchBlob(image: LibraryImage, digest: string, buffer: Buffer, context: DecodeContext): Promise<Buffer> {
  const { token } = image.server;
  const headers: Record<string, string> = { authorization: `Bearer ${token}` };
  const { signal, log } = context;
  for (let attempts = 1; ; attempts++) {
    const http = { signal, log, headers, proxy: false as const, retryDelaysMs: RETRY_DELAYS_MS };
    const { bootUrl } = image.server;
    const received = await receive(bootUrl + BLOB_PATH + digest, http, buffer).catch((error: unknown) => {
      // The agent has moved to another replica meanwhile.
      if (image.server.bootUrl !== bootUrl) return undefined;
      if (!(error instanceof HttpError && error.status === 404)) throw error;
      throw new Error(
        `The image "${image.name}" was removed from the library after this workflow was created. Create a new workflow`,
      );
    });
    if (!received) return fetchBlob(image, digest, buffer, context);
    const { data, actual } = received;
    if (actual === digest) return data;
    const message = `Checksum mismatch for a chunk of "${image.name}": expected ${digest}, actual ${actual}`;
    if (attempts === MAX_ATTEMPTS) throw new Error(message);
    log(`${message}; fetching it again`);
    // The server then bypasses its cache, which may hold the damaged data.
    headers['cache-control'] = 'no-cache';
  }
}

async function fetchJson(image: LibraryImage, digest: string, context: DecodeContext): Promise<unknown> {
  return JSON.parse((await fetchBlob(image, digest, Buffer.allocUnsafeSlow(MAX_BLOB_BYTES), context)).toString());
}

/** What the library learnt when the image was added. Undefined if an older or a newer version added it. */
export async function factsFromLibrary(image: LibraryImage, context: DecodeContext): Promise<ImageFacts | undefined> {
  const { facts } = imageIndex.parse(await fetchJson(image, image.index, context));
  return facts ? imageFacts.safeParse(await fetchJson(image, facts, context)).data : undefined;
}

/** Fetches, verifies and writes a library image, several chunks at a time. After a fault only one chunk is repeated. */
export async function copyFromLibrary(
  image: LibraryImage,
  sink: ImageSink,
  context: DecodeContext,
): Promise<DecodedImage> {
  const { size, digest, chunks } = imageIndex.parse(await fetchJson(image, image.index, context));
  sink.expect(size);

  const total = chunks.reduce((sum, { length }) => sum + length, 0);
  const maxLength = chunks.reduce((max, { length }) => Math.max(max, length), 0);
  // A new buffer for each chunk would outlive the young generation, and keep the full collector busy.
  const spare: Buffer[] = [];
  function* yieldThenReuse(frame: Buffer): Generator<Buffer> {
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
        const buffer = spare.pop() ?? Buffer.allocUnsafeSlow(maxLength);
        const fetching = fetchBlob(image, digest, buffer, { ...context, signal });
        // Its error is thrown below, when the chunk's turn comes.
        fetching.catch(() => undefined);
        ahead.push(fetching);
      }
      const frame = await (ahead.shift() as Promise<Buffer>);
      fetched += frame.length;
      context.progress(fetched, total);
      yield { parts: yieldThenReuse(frame), extents };
    }
  }
  await writeFramesInParallel('zstd', frames, PROCESSES, sink, context.signal);
  return { size, digest };
}
