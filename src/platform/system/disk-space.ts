import { statfs } from 'node:fs/promises';
import { MiB } from '../../contract/protocol/scalars.ts';

/** Images, caches and backups leave this much of the database's disk free, so that it can go on working. */
export const RESERVE_BYTES = 256 * MiB;

/** What a user other than root may still write on the filesystem of `path`. */
export async function freeBytes(path: string): Promise<number> {
  const { bavail, bsize } = await statfs(path);
  return bavail * bsize;
}
