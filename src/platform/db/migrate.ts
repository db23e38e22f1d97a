import { readdir, readFile } from 'node:fs/promises';
import type { Knex } from 'knex';
import pg from 'pg';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { packagePath } from '../system/package.ts';
import { DEADLOCK, sqlState, withApplicationName } from './database.ts';

const MAX_TRIES = 20;
const MIGRATION_LOCK = 0x696e676f74;

export async function knownMigrations(): Promise<string[]> {
  return (await readdir(packagePath('migrations'))).filter((name) => name.endsWith('.sql')).sort();
}

const migrationSource: Knex.MigrationSource<string> = {
  getMigrations: knownMigrations,
  getMigrationName: (name) => name,
  getMigration: async (name) => ({
    // knex reads a bare ? as a placeholder, and jsonb has operators of that name.
    up: async (db) => db.raw((await readFile(packagePath('migrations', name), 'utf8')).replaceAll('?', '\\?')),
    down: () => Promise.reject(new Error('migrations only go forward; restore a backup instead')),
  }),
};

export async function connect(url: string): Promise<pg.Client> {
  if (!/^(postgres(ql)?|socket):/.test(url)) {
    throw new IngotError('invalid', 'DATABASE_URL must look like postgres://USER:PASSWORD@HOST/DATABASE');
  }
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 15_000 });
  client.on('error', () => undefined);
  try {
    await client.connect();
    return client;
  } catch (error) {
    const next =
      sqlState(error) === '3D000'
        ? `Create it with: createdb ${client.database}`
        : 'Check DATABASE_URL, or unset it to use a private database in the data directory';
    throw new IngotError(
      'unavailable',
      `cannot use PostgreSQL at ${client.host}:${client.port}: ${messageOf(error)}. ${next}`,
    );
  }
}

/** Refuses a database that a newer version has upgraded. */
async function isUpToDate(client: pg.Client): Promise<boolean> {
  const { rows: tables } = await client.query("select to_regclass('knex_migrations') as name");
  if (!tables[0].name) return false;
  const known = await knownMigrations();
  const { rows } = await client.query<{ name: string }>('select name from knex_migrations');
  const newer = rows.find(({ name }) => !known.includes(name));
  if (!newer) return rows.length === known.length;
  throw new IngotError(
    'failed',
    `a newer Ingot has upgraded this database (migration ${newer.name}). Upgrade this replica too`,
  );
}

async function applyMigrations(url: string): Promise<void> {
  const { default: knex } = await import('knex');
  const quiet = { error: () => undefined, warn: () => undefined };
  const db = knex({ client: 'pg', connection: withApplicationName(url), pool: { min: 0, max: 2 }, log: quiet });
  try {
    // Older replicas keep working meanwhile. In a deadlock with one of them, PostgreSQL may abort the migration.
    for (let tries = 1, done = false; !done; tries++) {
      done = await db.migrate.latest({ migrationSource }).then(Boolean, (error: { code?: string }) => {
        if (error.code !== DEADLOCK || tries === MAX_TRIES) throw error;
        return false;
      });
    }
  } finally {
    await db.destroy();
  }
}

/** Brings the schema up to date. Replicas that start together migrate one at a time. */
export async function migrate(url: string): Promise<void> {
  const client = await connect(url);
  try {
    await client.query('select pg_advisory_lock($1)', [MIGRATION_LOCK]);
    if (!(await isUpToDate(client))) await applyMigrations(url);
  } catch (error) {
    if (sqlState(error) !== '42501') throw error;
    throw new IngotError(
      'failed',
      `the user ${client.user} may not create tables in ${client.database}. Make it the database's owner`,
    );
  } finally {
    await client.end();
  }
}
