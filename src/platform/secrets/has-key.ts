import type { Database } from '../db/database.ts';
import { MissingKey } from '../db/sealing.ts';

/** Whether this replica has the current encryption key. Work that needs it is otherwise left to another replica. */
export function hasKey({ cipher }: Database): boolean {
  try {
    return Boolean(cipher.encrypt(''));
  } catch (error) {
    if (error instanceof MissingKey) return false;
    throw error;
  }
}
