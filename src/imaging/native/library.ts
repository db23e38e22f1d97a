import type { LibraryHandle } from 'koffi';

/** Calls a C function on Node's thread pool. The function works on the very memory of the buffers that it is given. */
export type PooledCall = (...args: (Buffer | number | bigint)[]) => Promise<number | bigint>;

export function pooled(library: LibraryHandle, prototype: string): PooledCall {
  const call = library.func(prototype);
  return (...args) =>
    new Promise((resolve, reject) => {
      call.async(...args, (error: unknown, result: number | bigint) => {
        // Naming the buffers here keeps them from being collected during the call.
        args.length = 0;
        if (error) reject(error);
        else resolve(result);
      });
    });
}

/**
 * Binds a shared library at its first use; null means those that Node itself is linked to. The result is undefined if
 * the library or koffi is missing, as in a boot image that was built on another processor family. So each caller also
 * has a slower way.
 */
export function optionalLibrary<T>(
  name: string | null,
  bind: (library: LibraryHandle) => T,
): () => Promise<T | undefined> {
  let loading: Promise<T | undefined> | undefined;
  return () =>
    (loading ??= import('koffi').then(({ default: koffi }) => bind(koffi.load(name))).catch(() => undefined));
}
