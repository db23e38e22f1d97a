import { createCipheriv, createHash } from 'node:crypto';
import { countGarbage } from './streams/garbage.ts';

const STEP_BYTES = 64 * 1024;
export const PIECE_BYTES = 256 * 1024;
export const SWARM_KEY_BYTES = 32;

/**
 * Encrypts a part for its torrent, or decrypts it: in counter mode the two are the same. BitTorrent's own encryption is
 * only RC4. The key is new for each swarm, so the torrent's hash, which a peer needs to connect, is a secret too.
 * `into` may be `data` itself.
 */
export function cipherPart(
  key: Buffer,
  part: number,
  data: Buffer,
  into: Buffer = Buffer.allocUnsafe(data.length),
): Buffer {
  const counter = Buffer.alloc(16);
  counter.writeUInt32BE(part);
  const cipher = createCipheriv('aes-256-ctr', key, counter);
  // Each step allocates its result, and small ones reuse the same memory.
  for (let at = 0; at < data.length; at += STEP_BYTES) {
    countGarbage(cipher.update(data.subarray(at, at + STEP_BYTES)).copy(into, at));
  }
  return into;
}

/** The `pieces` of a torrent's metainfo (BEP 3). */
export function pieceHashes(data: Buffer): Buffer {
  const hashes: Buffer[] = [];
  for (let at = 0; at < data.length; at += PIECE_BYTES)
    hashes.push(
      createHash('sha1')
        .update(data.subarray(at, at + PIECE_BYTES))
        .digest(),
    );
  return Buffer.concat(hashes);
}
