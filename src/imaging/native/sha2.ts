import { createHash } from 'node:crypto';
import type { LibraryHandle } from 'koffi';
import type { Checksum } from '../../contract/protocol/image.ts';
import { optionalLibrary, pooled } from './library.ts';

export interface Hasher {
  /** If it returns a promise, wait for that before the next call, and before `data` is changed. */
  update(data: Buffer): unknown;
  digest(encoding: 'hex'): string;
}

export type NewHasher = (algorithm: Checksum['algorithm']) => Hasher;

/** More than OpenSSL's SHA512_CTX takes. */
const STATE_BYTES = 512;
/** Less is hashed in about the time that it takes to reach another thread. */
const MIN_POOLED_BYTES = 128 * 1024;

function bind(openssl: LibraryHandle, bits: number): () => Hasher {
  const init = openssl.func(`int SHA${bits}_Init(void *)`);
  const prototype = `int SHA${bits}_Update(void *, const void *, size_t)`;
  const [here, onPool] = [openssl.func(prototype), pooled(openssl, prototype)];
  const final = openssl.func(`int SHA${bits}_Final(void *, void *)`);
  return () => {
    const state = Buffer.alloc(STATE_BYTES);
    init(state);
    return {
      update: (data) => (data.length < MIN_POOLED_BYTES ? here : onPool)(state, data, data.length),
      digest(encoding) {
        const digest = Buffer.alloc(bits / 8);
        final(digest, state);
        return digest.toString(encoding);
      },
    };
  };
}

const loadOpenssl = optionalLibrary(null, (openssl) => ({ sha256: bind(openssl, 256), sha512: bind(openssl, 512) }));

/** Node's own OpenSSL on the thread pool. `node:crypto` can hash a stream only on the main thread. */
export async function pooledHashers(): Promise<NewHasher> {
  const openssl = await loadOpenssl();
  return openssl ? (algorithm) => openssl[algorithm]() : createHash;
}
