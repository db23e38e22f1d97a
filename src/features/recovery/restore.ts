import { pipeline } from 'node:stream/promises';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { APPLICATION_NAME, type Connection } from '../../platform/db/connection.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import { withConnection } from '../../platform/db/link.ts';
import { knownMigrations, MIGRATION_LOCK } from '../../platform/db/migrate.ts';
import { connectionOf } from '../../platform/db/settings.ts';
import { addKeys } from '../../platform/secrets/key-file.ts';
import { KEEPING_RECOVERY_KEYS } from '../hardware/index.ts';
import { type Manifest, readArchive } from './archive.ts';
import { markRestored } from './continuity.ts';
import { hasIngotTables, majorVersionOf, type ServerInstallation, tablesOf, wrongDatabase } from './installation.ts';
import { finishRestore, stageToken } from './pending-token.ts';
import { postgresClient, type Started } from './programs.ts';

/** A server that starts, and another restore, wait for this lock. So they find a restore either whole or not made. */
const TAKE_LOCK = `select pg_advisory_xact_lock(${MIGRATION_LOCK});`;

/** Loads a dump between two scripts, in one transaction that is committed only when the whole dump has been read. */
async function load(client: Connection, openDump: () => Started, before: string, after: string): Promise<void> {
  const major = await majorVersionOf(client);
  const dump = openDump();
  const psqlArgs = ['--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1', '--output=/dev/null'];
  const psql = postgresClient('psql', major, psqlArgs, client);
  const script = postgresClient('pg_restore', major, ['--no-owner', '--no-privileges', '--no-comments', '--file=-']);
  // pg_restore itself reports a dump that ends early.
  pipeline(dump.output, script.input).catch(() => undefined);
  psql.input.write(`begin; set client_min_messages = error; ${TAKE_LOCK} ${before}\n`);
  const failure = await pipeline(script.output, psql.input, { end: false })
    .then(() => script.ended)
    .catch((error: unknown) => error);
  script.output.destroy();
  psql.input.end(failure ? '' : `${after} commit;\n`);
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
  return withConnection(url, async (client) => {
    const { manifest, keys, token, openDump } = await readArchive(file);
    const known = await knownMigrations();
    if (manifest.migrations.some((name) => !known.includes(name)))
      throw new IngotError(
        'failed',
        `${file} is from Ingot ${manifest.version}, whose database is newer than this version knows. Upgrade first`,
      );
    await client.query(TAKE_LOCK);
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
    if (servers.rowCount) throw new IngotError('conflict', 'a server is using this database. Stop every replica first');
    if (replaces) await finishRestore(connectionOf(client), dataDir);
    if (replaces && !(await confirm(`Replace all that is in the database with the backup of ${manifest.createdAt}?`)))
      throw new IngotError(
        'confirmation_required',
        'the database is not empty, and nothing was changed. To replace all that it holds, pass --yes',
      );

    await addKeys(keyFile, keys);
    const clear = replaces ? 'drop schema public cascade; create schema public;' : '';
    const { table, migration, ...scripts } = KEEPING_RECOVERY_KEYS;
    const { before = '', after = '' } =
      tables.includes(table) && manifest.migrations.includes(migration) ? scripts : {};
    await load(client, openDump, before + clear, after + (await stageToken(dataDir, token)));
    await finishRestore(connectionOf(client), dataDir);
    return manifest;
  });
}
