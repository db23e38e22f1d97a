import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import pg from 'pg';
import { knownMigrations } from '../../src/platform/db/migrate.ts';
import { packagePath } from '../../src/platform/system/package.ts';

export async function sql(url: string, text: string, values?: unknown[]) {
  const client = new pg.Client(url);
  client.on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** The URL of a new database in the run's PostgreSQL, which goes when the run ends. */
export async function createDatabase({ migrated = true } = {}) {
  const cluster = process.env.INGOT_TEST_POSTGRES as string;
  const name = `test_${randomBytes(6).toString('hex')}`;
  await sql(cluster, `create database ${name} ${migrated ? 'template migrated' : ''}`);
  return cluster.replace('/postgres?', `/${name}?`);
}

/** Runs the migrations whose names are wanted, so that a test can store data between two of them. */
export async function runMigrations(url: string, wanted: (name: string) => boolean) {
  for (const name of (await knownMigrations()).filter(wanted))
    await sql(url, await readFile(packagePath('migrations', name), 'utf8'));
}
