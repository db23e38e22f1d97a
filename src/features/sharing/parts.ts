import type { ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { LRUCache } from 'lru-cache';
import { imageIndex } from '../../contract/protocol/image.ts';
import { type Part, partsOf } from '../../contract/protocol/sharing.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { digestOf } from '../../imaging/checksum.ts';
import { cipherPart, pieceHashes } from '../../imaging/torrent.ts';
import type { Blobs } from '../images/index.ts';

const PIECE_BYTES = 1024 * 1024;
const MAX_SPARE = 8;

/** The parts of the library's images, by the digests of their indexes. */
export class Parts {
  private readonly lists = new LRUCache<string, Part[]>({
    max: 32,
    ignoreFetchAbort: true,
    fetchMethod: async (index) => partsOf(imageIndex.parse(JSON.parse((await this.verified(index)).toString()))),
  });

  /** With a new buffer for each read, the server would spend as long on collecting its whole heap as on sending. */
  private readonly spare: Buffer[] = [];

  constructor(private readonly blobs: Blobs) {}

  of(index: string): Promise<Part[]> {
    return this.lists.forceFetch(index);
  }

  /** Sends the part's chunks, one after the other. The agent verifies them. */
  async send({ chunks }: Part, bypassCache: boolean, response: ServerResponse): Promise<void> {
    const piece = this.spare.pop() ?? Buffer.allocUnsafeSlow(PIECE_BYTES);
    const closed = new Promise<true>((resolve) => response.once('close', () => resolve(true)));
    for (const { digest } of chunks)
      for await (const data of this.blobs.readWith(piece, digest, bypassCache))
        if (await Promise.race([closed, new Promise((resolve) => response.write(data, resolve))])) return;
    response.end();
    if (this.spare.length < MAX_SPARE) this.spare.push(piece);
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
