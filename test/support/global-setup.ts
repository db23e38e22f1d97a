import { execFileSync } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { migrate } from '../../src/platform/db/migrate.ts';
import { PrivateCluster } from '../../src/platform/db/private-cluster.ts';

/** Builds the programs, and starts one PostgreSQL with a migrated database that tests clone. */
export default async function setup() {
  execFileSync(process.execPath, ['scripts/build.mjs'], { stdio: 'inherit' });
  const directory = await mkdtemp(join(tmpdir(), 'ingot-test-pg-'));
  const cluster = await PrivateCluster.open(directory);
  const teardown = async () => {
    await cluster.stop();
    await rm(directory, { recursive: true, force: true });
  };
  try {
    const client = new pg.Client(cluster.url);
    await client.connect();
    await client.query('create database migrated');
    await client.end();
    await migrate(cluster.url.replace('/postgres?', '/migrated?'));
  } catch (error) {
    await teardown();
    throw error;
  }
  process.env.INGOT_TEST_POSTGRES = cluster.url;
  return teardown;
}
