import { buffer } from 'node:stream/consumers';
import { LRUCache } from 'lru-cache';
import { imageIndex } from '../../contract/protocol/image.ts';
import { type Part, partsOf } from '../../contract/protocol/sharing.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { digestOf } from '../../imaging/checksum.ts';
import { cipherPart, pieceHashes } from '../../imaging/torrent.ts';
import type { Blobs } from '../images/index.ts';

/** The parts of the library's images, by the digests of their indexes. */
export class Parts {
  private readonly lists = new LRUCache<string, Part[]>({
    max: 32,
    ignoreFetchAbort: true,
    fetchMethod: async (index) => partsOf(imageIndex.parse(JSON.parse((await this.verified(index)).toString()))),
  });

  constructor(readonly blobs: Blobs) {}

  of(index: string): Promise<Part[]> {
    return this.lists.forceFetch(index);
  }

  /** The part's chunks, one after the other. The agent verifies them. */
  async *read({ chunks }: Part, bypassCache: boolean): AsyncGenerator<Buffer> {
    for (const { digest } of chunks) yield* (await this.blobs.read(digest, bypassCache)).body;
  }

  /** The hashes of the torrent that has this part under this key, in base64. */
  async pieces({ chunks }: Part, number: number, key: Buffer): Promise<string> {
    const data = Buffer.concat(await Promise.all(chunks.map(({ digest }) => this.verified(digest))));
    return pieceHashes(cipherPart(key, number, data)).toString('base64');
  }

  private async verified(digest: string): Promise<Buffer> {
    for (const bypassCache of [false, true]) {
      const data = await buffer((await this.blobs.read(digest, bypassCache)).body);
      if (digestOf(data) === digest) return data;
    }
    throw new IngotError('failed', `the library's ${digest} is damaged. Add its image again`);
  }
}
