import { existsSync } from 'node:fs';
import { chmod, mkdtemp, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { z } from 'zod';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { APPLICATION_NAME, type Connection } from '../../platform/db/connection.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import { withConnection } from '../../platform/db/link.ts';
import { knownMigrations } from '../../platform/db/migrate.ts';
import { connectionOf, readSetting, settingSql, writeSetting } from '../../platform/db/settings.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';
import { addKeys, formatKeys, readKeys } from '../../platform/secrets/key-file.ts';
import { KEY_SETTING, type KeySetting } from '../../platform/secrets/keyring.ts';
import { version } from '../../platform/system/package.ts';
import { flush, writePrivateFile } from '../../platform/system/private-file.ts';
import { markRestored } from './continuity.ts';
import { postgresClient, tar } from './programs.ts';

const BACKUP_SETTING = 'last-backup';

/** Where an installation keeps its state. */
export interface ServerInstallation {
  url: string;
  dataDir: string;
  keyFile: string;
}

const manifestSchema = z.object({ version: z.string(), createdAt: z.string(), migrations: z.array(z.string()) });
export type Manifest = z.output<typeof manifestSchema>;

const MEMBERS = { manifest: 'manifest.json', keys: 'encryption.key', token: 'admin.token', dump: 'database.dump' };

async function withScratch<T>(parent: string, work: (directory: string) => Promise<T>): Promise<T> {
  const directory = await mkdtemp(join(parent, '.ingot-')).catch((error: NodeJS.ErrnoException) => {
    const reason = error.code === 'ENOENT' ? 'there is no such directory' : error.message;
    throw new IngotError('failed', `cannot write in ${parent}: ${reason}`);
  });
  return work(directory).finally(() => rm(directory, { recursive: true, force: true }));
}

async function majorVersionOf(client: pg.Client): Promise<number> {
  return (await client.query("select current_setting('server_version_num')::int / 10000 as major")).rows[0].major;
}

async function tablesOf(client: pg.Client): Promise<string[]> {
  const { rows } = await client.query('select tablename from pg_tables where schemaname = current_schema()');
  return rows.map(({ tablename }) => tablename);
}

const hasIngotTables = (tables: string[]): boolean => tables.includes('record_columns');

const wrongDatabase = ({ database }: pg.Client): IngotError =>
  new IngotError('failed', `the database ${database} holds no Ingot. Check DATABASE_URL`);

/** Writes a tar file with one consistent dump, images included, and the keys. Servers keep working meanwhile. */
export function backUp({ url, dataDir, keyFile }: ServerInstallation, file: string): Promise<{ bytes: number }> {
  return withConnection(url, (client) =>
    withScratch(dirname(file), async (scratch) => {
      if (!hasIngotTables(await tablesOf(client))) throw wrongDatabase(client);
      const { rows: migrations } = await client.query('select name from knex_migrations order by name');
      const manifest = { version, createdAt: new Date().toISOString(), migrations: migrations.map(({ name }) => name) };
      const dumpArgs = ['--format=custom', '--compress=1', `--file=${join(scratch, MEMBERS.dump)}`];
      await postgresClient('pg_dump', await majorVersionOf(client), dumpArgs, client).ended;

      // The keys are read after the dump, so that a key rotation during the dump leaves no key out.
      const setting = await readSetting<KeySetting>(connectionOf(client), KEY_SETTING);
      const keys = readKeys(keyFile);
      if (setting && !keys.has(setting.current)) {
        throw new IngotError(
          'failed',
          `${keyFile} lacks the key ${setting.current}, so the backup's secrets could not be read. Give the server's --data-dir or --key-file; the key was made in ${setting.file} on ${setting.host}`,
        );
      }
      await writePrivateFile(join(scratch, MEMBERS.keys), formatKeys(keys));
      const token = await readFile(join(dataDir, MEMBERS.token), 'utf8').catch(() => '');
      await writePrivateFile(join(scratch, MEMBERS.token), token);
      await writeFile(join(scratch, MEMBERS.manifest), `${JSON.stringify(manifest, null, 2)}\n`);

      const draft = join(scratch, 'backup.tar');
      await tar('--create', '--file', draft, '--directory', scratch, ...Object.values(MEMBERS));
      await chmod(draft, 0o600);
      await flush(draft);
      await rename(draft, file);
      await flush(dirname(file));
      await writeSetting(connectionOf(client), BACKUP_SETTING, manifest.createdAt);
      return { bytes: (await stat(file)).size };
    }),
  );
}

async function unpack(file: string, scratch: string): Promise<Manifest> {
  if (!existsSync(file)) throw new IngotError('invalid', `cannot read ${file}: there is no such file`);
  let manifest: Manifest;
  try {
    await tar('--extract', '--no-same-owner', '--file', file, '--directory', scratch, ...Object.values(MEMBERS));
    manifest = manifestSchema.parse(JSON.parse(await readFile(join(scratch, MEMBERS.manifest), 'utf8')));
  } catch (error) {
    throw new IngotError(
      'invalid',
      `${file} is not a whole file from "ingot backup", and nothing was changed: ${messageOf(error).split('\n')[0]}`,
    );
  }
  const known = await knownMigrations();
  if (manifest.migrations.some((name) => !known.includes(name)))
    throw new IngotError(
      'failed',
      `${file} is from Ingot ${manifest.version}, whose database is newer than this version knows. Upgrade first`,
    );
  return manifest;
}

/** Loads a dump in one transaction, which is committed only when the whole dump has been read. */
async function load(client: Connection, dump: string, replace: boolean): Promise<void> {
  const major = await majorVersionOf(client);
  const psqlArgs = ['--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1', '--output=/dev/null'];
  const restoreArgs = ['--no-owner', '--no-privileges', '--no-comments', '--file=-', dump];
  const psql = postgresClient('psql', major, psqlArgs, client);
  const script = postgresClient('pg_restore', major, restoreArgs);
  psql.input.write('begin; set client_min_messages = error;\n');
  if (replace) psql.input.write('drop schema public cascade; create schema public;\n');
  const failure = await pipeline(script.output, psql.input, { end: false })
    .then(() => script.ended)
    .catch((error: unknown) => error);
  script.output.destroy();
  psql.input.end(failure ? '' : 'commit;\n');
  const refusal = await psql.ended.catch((error: unknown) => error);
  if (!failure && !refusal) return;
  if (!failure && refusal instanceof TryAgainLater)
    throw new TryAgainLater(`${refusal.message}. The restore is either whole or not made at all`);
  const causes = [await script.ended.catch((error: unknown) => error), refusal].filter(Boolean).map(messageOf);
  throw new IngotError('failed', `the restore failed, and the database is as it was:\n${causes.join('\n')}`);
}

/** Marks a database as restored, after it and the data directory were restored by other means. */
export function restoreSnapshot({ url }: ServerInstallation): Promise<void> {
  return withConnection(url, async (client) => {
    if (!hasIngotTables(await tablesOf(client)) || !(await markRestored(client))) throw wrongDatabase(client);
  });
}

/** `confirm` is asked before a database that is in use is replaced. */
export function restore(
  { url, dataDir, keyFile }: ServerInstallation,
  file: string,
  confirm: (question: string) => Promise<boolean>,
): Promise<Manifest> {
  return withConnection(url, (client) =>
    withScratch(dataDir, async (scratch) => {
      const manifest = await unpack(file, scratch);
      const tables = await tablesOf(client);
      const replaces = tables.length > 0;
      if (replaces && !hasIngotTables(tables))
        throw new IngotError(
          'conflict',
          `the database ${client.database} holds tables that are not Ingot's. Restore into an empty one`,
        );
      const servers = await client.query(
        "select from pg_stat_activity where datname = current_database() and application_name in ('ingot', $1)",
        [APPLICATION_NAME],
      );
      if (servers.rowCount)
        throw new IngotError('conflict', 'a server is using this database. Stop every replica first');
      if (replaces && !(await confirm(`Replace all that is in the database with the backup of ${manifest.createdAt}?`)))
        throw new IngotError(
          'confirmation_required',
          'the database is not empty, and nothing was changed. To replace all that it holds, pass --yes',
        );

      await addKeys(keyFile, readKeys(join(scratch, MEMBERS.keys)));
      await load(client, join(scratch, MEMBERS.dump), replaces);
      const token = await readFile(join(scratch, MEMBERS.token), 'utf8');
      if (token) await writePrivateFile(join(dataDir, MEMBERS.token), token);
      return manifest;
    }),
  );
}

export const backupMetrics: DatabaseGauges = {
  ingot_last_backup_timestamp_seconds: {
    help: 'When "ingot backup" last succeeded, or 0.',
    sql: `select coalesce(extract(epoch from (${settingSql(BACKUP_SETTING)} #>> '{}')::timestamptz), 0) as value`,
  },
};
