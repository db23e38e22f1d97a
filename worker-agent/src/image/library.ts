import { type ImageIndex, imageIndex } from '../../../src/contract/protocol/image.ts';
import { type ImageFacts, imageFacts } from '../../../src/contract/protocol/image-facts.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { type Part, partsOf } from '../../../src/contract/protocol/sharing.ts';
import { type WholeFrame, writeZstdFrames } from '../../../src/imaging/compression/whole-frames.ts';
import type { DecodeContext } from '../../../src/imaging/decode.ts';
import type { DecodedImage, ImageSink } from '../../../src/imaging/sink.ts';
import type { ServerAccess } from '../host.ts';
import { PartBuffers } from '../share/buffers.ts';
import { swarmParts } from '../share/swarm.ts';
import { chunksIn, LibraryClient, type LibraryImage } from './library-client.ts';

interface Known {
  digest: string;
  index: ImageIndex;
  facts?: ImageFacts;
}

/** An install needs these before, during and after its write, and a thousand machines should ask for them once each. */
const latest = new WeakMap<ServerAccess, Known>();

const fetchJson = async (client: LibraryClient, digest: string, signal: AbortSignal): Promise<unknown> =>
  JSON.parse((await client.blob(digest, signal)).toString());

async function knownOf(client: LibraryClient, signal: AbortSignal): Promise<Known> {
  const { server, index: digest } = client.image;
  let known = latest.get(server);
  if (known?.digest !== digest) known = { digest, index: imageIndex.parse(await fetchJson(client, digest, signal)) };
  latest.set(server, known);
  return known;
}

/** What the library learnt when the image was added. Undefined if an older or a newer version added it. */
export async function factsFromLibrary(
  image: LibraryImage,
  { log, signal }: DecodeContext,
): Promise<ImageFacts | undefined> {
  const client = new LibraryClient(image, log);
  const known = await knownOf(client, signal);
  if (known.index.facts) known.facts ??= imageFacts.safeParse(await fetchJson(client, known.index.facts, signal)).data;
  return known.facts;
}

/** Writes a library image as its parts arrive, from the server and from other machines. Each is verified first. */
export async function copyFromLibrary(
  image: LibraryImage,
  sink: ImageSink,
  context: DecodeContext,
): Promise<DecodedImage> {
  const client = new LibraryClient(image, context.log);
  const { index } = await knownOf(client, context.signal);
  const { size, digest, chunks } = index;
  sink.expect(size);

  const parts = partsOf(index);
  const buffers = new PartBuffers(parts);
  const total = chunks.reduce((sum, { length }) => sum + length, 0);
  const taken = { server: 0, peers: 0 };
  const failed = new AbortController();
  const signal = AbortSignal.any([context.signal, failed.signal]);
  async function* frames(): AsyncGenerator<WholeFrame> {
    for await (const { part, data, source } of swarmParts(client, parts, buffers, signal)) {
      taken[source] += data.length;
      context.progress(taken.server + taken.peers, total);
      const inPart = chunksIn(parts[part] as Part, data);
      let inUse = inPart.length;
      const release = (): void => {
        if (--inUse === 0) buffers.give(data);
      };
      yield* inPart.map((chunk) => ({ ...chunk, release }));
    }
  }
  await writeZstdFrames(frames(), sink, signal).catch((error: unknown) => {
    failed.abort();
    throw error;
  });
  context.log(`Took ${formatBytes(taken.server)} from the server and ${formatBytes(taken.peers)} from other machines`);
  return { size, digest };
}
