import { randomBytes } from 'node:crypto';
import pg from 'pg';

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
