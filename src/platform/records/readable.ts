import { MissingKey } from '../db/sealing.ts';

/** What `read` gives, or undefined for a secret whose key is lost, which must not stand in the way of replacing it. */
export function ifReadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof MissingKey) return undefined;
    throw error;
  }
}
