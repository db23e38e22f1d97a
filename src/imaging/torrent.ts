import { createCipheriv, createHash } from 'node:crypto';

export const PIECE_BYTES = 256 * 1024;
export const SWARM_KEY_BYTES = 32;

/**
 * Encrypts a part for its torrent, or decrypts it: in counter mode the two are the same. BitTorrent's own encryption is
 * only RC4. The key is new for each swarm, so the torrent's hash, which a peer needs to connect, is a secret too.
 */
export function cipherPart(key: Buffer, part: number, data: Buffer): Buffer {
  const counter = Buffer.alloc(16);
  counter.writeUInt32BE(part);
  return createCipheriv('aes-256-ctr', key, counter).update(data);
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
