import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { migrate } from '../../src/platform/db/migrate.ts';
import { PrivateCluster } from '../../src/platform/db/private-cluster.ts';
import { sql } from './database.ts';

// This cluster never outlives a run, so it need not survive a power cut. Tests of crashes start their own.
const SETTINGS = { fsync: 'off', full_page_writes: 'off', autovacuum: 'off', max_connections: 500 };

async function prepare(cluster: PrivateCluster) {
  for (const [name, value] of Object.entries(SETTINGS)) await sql(cluster.url, `alter system set ${name} = ${value}`);
  await cluster.stop();
  await cluster.start();
  await sql(cluster.url, 'create database migrated');
  await migrate(cluster.url.replace('/postgres?', '/migrated?'));
}

async function build() {
  // CI builds once, because its suites use dist/ at the same time.
  if (process.env.INGOT_TEST_BUILT) return;
  process.stderr.write((await promisify(execFile)(process.execPath, ['scripts/build.mjs'])).stderr);
}

/** Builds the programs, and starts one PostgreSQL with a migrated database that tests clone. */
export default async function setup() {
  const directory = await mkdtemp(join(tmpdir(), 'ingot-test-pg-'));
  const opening = PrivateCluster.open(directory);
  const teardown = async () => {
    await opening.then(
      (cluster) => cluster.stop(),
      () => {},
    );
    await rm(directory, { recursive: true, force: true });
  };
  const steps = await Promise.allSettled([opening.then(prepare), build()]);
  const failure = steps.find((step) => step.status === 'rejected');
  if (failure) {
    await teardown();
    throw failure.reason;
  }
  process.env.INGOT_TEST_POSTGRES = (await opening).url;
  return teardown;
}
