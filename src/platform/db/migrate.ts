import { readdir, readFile } from 'node:fs/promises';
import type { Knex } from 'knex';
import type pg from 'pg';
import { IngotError } from '../../contract/schema/errors.ts';
import { packagePath } from '../system/package.ts';
import { NoAnswer } from './connection.ts';
import { DEADLOCK, sqlState } from './database.ts';
import { TryAgainLater } from './errors.ts';
import { type Link, withConnection } from './link.ts';

const MAX_TRIES = 20;
export const MIGRATION_LOCK = 0x696e676f74;
/** If this host dies while it migrates, PostgreSQL frees its locks in half a minute, and not in two hours. */
const KEEPALIVES = 'set tcp_keepalives_idle = 10; set tcp_keepalives_interval = 5; set tcp_user_timeout = 25000';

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

async function applyMigrations(link: Link): Promise<void> {
  const { default: knex } = await import('knex');
  const quiet = { error: () => undefined, warn: () => undefined };
  const connectionPool = link.pool({ max: 2, onConnect: (client) => client.query(KEEPALIVES) });
  // knex would report only that its rollback failed, and it puts the whole migration in the error that it gets.
  let lost: Error | undefined;
  connectionPool.on('connect', (client) =>
    client.once('error', (error) => {
      if (error instanceof NoAnswer) lost = new NoAnswer(error.message);
    }),
  );
  const db = knex({ client: 'pg', connectionPool, log: quiet });
  try {
    // Older replicas keep working meanwhile. In a deadlock with one of them, PostgreSQL may abort the migration.
    for (let tries = 1, done = false; !done; tries++) {
      done = await db.migrate.latest({ migrationSource }).then(Boolean, (error: { code?: string }) => {
        if (error.code !== DEADLOCK || tries === MAX_TRIES) throw lost ?? error;
        return false;
      });
    }
  } finally {
    await db.destroy();
    await connectionPool.end();
  }
}

/** Brings the schema up to date. Replicas that start together migrate one at a time. */
export function migrate(url: string): Promise<void> {
  return withConnection(url, async (client, link) => {
    try {
      await client.query(KEEPALIVES);
      await client.query('select pg_advisory_lock($1)', [MIGRATION_LOCK]);
      if (!(await isUpToDate(client))) await applyMigrations(link);
    } catch (error) {
      if (error instanceof NoAnswer)
        throw new TryAgainLater(
          `lost the database while upgrading its tables: ${error.message}. Start the server again`,
        );
      if (sqlState(error) !== '42501') throw error;
      throw new IngotError(
        'failed',
        `the user ${client.user} may not create tables in ${client.database}. Make it the database's owner`,
      );
    }
  });
}
