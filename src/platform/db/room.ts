import { formatBytes } from '../../contract/protocol/scalars.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { freeBytes, RESERVE_BYTES } from '../system/disk-space.ts';
import type { Queryable } from './database.ts';

/** Where PostgreSQL keeps its files, if it runs on this host and we are its superuser, as with the private cluster. */
export async function databaseDirectory(db: Pick<Queryable, 'query'>): Promise<string | undefined> {
  const [row] = await db.query<{ setting: string }>(
    `select setting from pg_settings
     where name = 'data_directory' and inet_server_addr() is null and current_setting('is_superuser') = 'on'`,
  );
  return row?.setting;
}

/** Keeps images from filling the disk of a database on this host. PostgreSQL stops when it cannot write its WAL. */
export class DatabaseRoom {
  private found?: { directory: string | undefined };

  constructor(private readonly db: Queryable) {}

  /** Call it before storing so many bytes. It throws if they would eat into the reserve. */
  async take(bytes: number): Promise<void> {
    this.found ??= { directory: await databaseDirectory(this.db) };
    const { directory } = this.found;
    const free = directory ? await freeBytes(directory).catch(() => Infinity) : Infinity;
    // They are written twice: to the WAL and to the table.
    if (free - 2 * bytes < RESERVE_BYTES)
      throw new IngotError(
        'failed',
        `the server has no room for the image: the last ${formatBytes(RESERVE_BYTES)} of the disk of ${directory} are kept for the database. Free some space there, for example with: ingot image delete`,
      );
  }
}
