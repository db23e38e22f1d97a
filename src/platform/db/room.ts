import { formatBytes } from '../../contract/protocol/scalars.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { freeBytes, RESERVE_BYTES } from '../system/disk-space.ts';
import type { Queryable } from './database.ts';

/** Where PostgreSQL keeps its files, if it runs on this host and we are its superuser, as with the private cluster. */
export async function databaseDirectory(db: Pick<Queryable, 'query'>): Promise<string | undefined> {
  const [row] = await db.query<{ directory: string }>(
    `select case when inet_server_addr() is null and current_setting('is_superuser') = 'on'
     then current_setting('data_directory') else '' end as directory`,
  );
  return row?.directory || undefined;
}

/** Throws if so many bytes of an image would eat into the reserve. PostgreSQL stops when it cannot write its WAL. */
export async function requireRoom(db: Queryable, bytes: number): Promise<void> {
  const directory = await databaseDirectory(db);
  const free = directory ? await freeBytes(directory).catch(() => Infinity) : Infinity;
  // They are written twice: to the WAL and to the table.
  if (free - 2 * bytes >= RESERVE_BYTES) return;
  throw new IngotError(
    'failed',
    `the server has no room for the image: the last ${formatBytes(RESERVE_BYTES)} of the disk of ${directory} are kept for the database. Free some space there, for example with: ingot image delete`,
  );
}
