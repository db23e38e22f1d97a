import { createWriteStream } from 'node:fs';
import { readFile, rename, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { formatBytes, MiB } from '../../contract/protocol/scalars.ts';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Connection } from '../../platform/db/connection.ts';
import { withConnection } from '../../platform/db/link.ts';
import { databaseDirectory } from '../../platform/db/room.ts';
import { connectionOf, readSetting, settingSql, writeSetting } from '../../platform/db/settings.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';
import { type Keys, readKeys } from '../../platform/secrets/key-file.ts';
import { KEY_SETTING, type KeySetting } from '../../platform/secrets/keyring.ts';
import { freeBytes, RESERVE_BYTES } from '../../platform/system/disk-space.ts';
import { version } from '../../platform/system/package.ts';
import { flush } from '../../platform/system/private-file.ts';
import { bucketWithImages } from '../images/index.ts';
import { MEMBERS, writeArchive } from './archive.ts';
import {
  hasIngotTables,
  majorVersionOf,
  type ServerInstallation,
  tablesOf,
  tokenFileOf,
  wrongDatabase,
} from './installation.ts';
import { postgresClient } from './programs.ts';
import { withScratch } from './scratch.ts';

const BACKUP_SETTING = 'last-backup';
const BYTES_PER_SPACE_CHECK = 4 * MiB;

const noRoom = (directory: string, why: string): IngotError =>
  new IngotError(
    'failed',
    `there is no room for the backup in ${directory}: ${why}. Free some space, or use another disk`,
  );

/** Throws if so many more bytes would leave the database too little. */
type RoomCheck = (bytes: number) => Promise<void>;

async function roomCheck(client: Connection, directory: string): Promise<RoomCheck> {
  const deviceOf = async (path = '') => (await stat(path).catch(() => undefined))?.dev;
  const isShared = (await deviceOf(directory)) === (await deviceOf(await databaseDirectory(connectionOf(client))));
  return async (bytes) => {
    if (isShared && (await freeBytes(directory)) - bytes < RESERVE_BYTES)
      throw noRoom(directory, `the last ${formatBytes(RESERVE_BYTES)} of that disk are kept for the database`);
  };
}

/** Also makes sure of room for the copy in the tar file. */
async function dump(client: Connection, file: string, requireRoom: RoomCheck): Promise<void> {
  const args = ['--format=custom', '--compress=1'];
  const { output, ended } = postgresClient('pg_dump', await majorVersionOf(client), args, client);
  async function* checked(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let [bytes, checkedBytes] = [0, 0];
    for await (const data of parts) {
      bytes += data.length;
      if (bytes > checkedBytes) {
        checkedBytes = bytes + BYTES_PER_SPACE_CHECK;
        await requireRoom(checkedBytes + BYTES_PER_SPACE_CHECK);
      }
      yield data;
    }
  }
  await pipeline(output, checked, createWriteStream(file, { mode: 0o600 }));
  await ended;
}

async function keysFor(client: Connection, keyFile: string): Promise<Keys> {
  const setting = await readSetting<KeySetting>(connectionOf(client), KEY_SETTING);
  const keys = readKeys(keyFile);
  if (!setting || keys.has(setting.current)) return keys;
  throw new IngotError(
    'failed',
    `${keyFile} lacks the key ${setting.current}, so the backup's secrets could not be read. Give the server's --data-dir or --key-file; the key was made in ${setting.file} on ${setting.host}`,
  );
}

/** Writes a tar file with one consistent dump and the keys, but nothing of `imageStore`. Servers keep working meanwhile. */
export function backUp(
  { url, dataDir, keyFile }: ServerInstallation,
  file: string,
): Promise<{ bytes: number; imageStore?: string }> {
  const directory = dirname(file);
  return withConnection(url, async (client) => {
    if (!hasIngotTables(await tablesOf(client))) throw wrongDatabase(client);
    const { rows: migrations } = await client.query('select name from knex_migrations order by name');
    const manifest = { version, createdAt: new Date().toISOString(), migrations: migrations.map(({ name }) => name) };
    const imageStore = await bucketWithImages(connectionOf(client));
    await withScratch(directory, async (scratch) => {
      await dump(client, join(scratch, MEMBERS.dump), await roomCheck(client, directory));
      // The keys are read after the dump, so that a key rotation during the dump leaves no key out.
      const keys = await keysFor(client, keyFile);
      const token = await readFile(tokenFileOf(dataDir), 'utf8').catch(() => '');
      await rename(await writeArchive(scratch, { manifest, keys, token }), file);
      await flush(directory);
    }).catch(async (error: unknown) => {
      // tar says "Wrote only" when the disk fills in the middle of a block.
      const isFull = /ENOSPC|EDQUOT|^tar: .*(No space left|quota exceeded|Wrote only)/.test(messageOf(error));
      throw isFull ? noRoom(directory, 'it needs twice its size while it is written') : error;
    });
    await writeSetting(connectionOf(client), BACKUP_SETTING, manifest.createdAt).catch((error: unknown) => {
      throw new IngotError('failed', `${file} is whole, but the database could not record it: ${messageOf(error)}`);
    });
    return { bytes: (await stat(file)).size, imageStore };
  });
}

export const backupMetrics: DatabaseGauges = {
  ingot_last_backup_timestamp_seconds: {
    help: 'When "ingot backup" last succeeded, or 0.',
    sql: `select coalesce(extract(epoch from (${settingSql(BACKUP_SETTING)} #>> '{}')::timestamptz), 0) as value`,
  },
};
