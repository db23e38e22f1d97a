import type { ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { LRUCache } from 'lru-cache';
import { imageIndex } from '../../contract/protocol/image.ts';
import { type Part, partsOf } from '../../contract/protocol/sharing.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { digestOf } from '../../imaging/checksum.ts';
import { cipherPart, pieceHashes } from '../../imaging/torrent.ts';
import type { Blobs } from '../images/index.ts';

const READ_BYTES = 1024 * 1024;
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
  private scratch = Buffer.alloc(0);
  private turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly blobs: Blobs) {}

  of(index: string): Promise<Part[]> {
    return this.lists.forceFetch(index);
  }

  /** Sends the part's chunks, one after the other. The agent verifies them. */
  async send(part: Part, bypassCache: boolean, response: ServerResponse): Promise<void> {
    const closed = new Promise<false>((resolve) => response.once('close', () => resolve(false)));
    const write = (piece: Buffer): Promise<boolean> =>
      Promise.race([closed, new Promise<boolean>((resolve) => response.write(piece, (error) => resolve(!error)))]);
    if (await this.read(part, bypassCache, write)) response.end();
  }

  /**
   * The hashes of the torrent that has this part under this key, in base64. A machine has verified the part by now, and
   * so has had any damaged file of the cache replaced. Parts take turns, so that one buffer serves all.
   */
  pieces(part: Part, number: number, key: Buffer): Promise<string> {
    const hashing = this.turn.then(async () => {
      if (this.scratch.length < part.length) this.scratch = Buffer.allocUnsafeSlow(part.length);
      const data = this.scratch.subarray(0, part.length);
      let at = 0;
      await this.read(part, false, async (piece) => {
        at += piece.copy(data, at);
        return true;
      });
      return pieceHashes(cipherPart(key, number, data, data)).toString('base64');
    });
    this.turn = hashing.catch(() => undefined);
    return hashing;
  }

  /** Gives each piece to `use`, which says whether to go on. Returns whether it always did. */
  private async read(
    { chunks }: Part,
    bypassCache: boolean,
    use: (piece: Buffer) => Promise<boolean>,
  ): Promise<boolean> {
    const buffer = this.spare.pop() ?? Buffer.allocUnsafeSlow(READ_BYTES);
    for (const { digest } of chunks)
      for await (const piece of this.blobs.readWith(buffer, digest, bypassCache)) if (!(await use(piece))) return false;
    if (this.spare.length < MAX_SPARE) this.spare.push(buffer);
    return true;
  }

  private async verified(digest: string): Promise<Buffer> {
    for (const bypassCache of [false, true]) {
      const data = await buffer((await this.blobs.read(digest, bypassCache)).body);
      if (digestOf(data) === digest) return data;
    }
    throw new IngotError('failed', `the library's ${digest} is damaged. Add its image again`);
  }
}
