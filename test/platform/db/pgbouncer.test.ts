import { afterEach, expect, it, onTestFinished } from 'vitest';
import { Database } from '../../../src/platform/db/database.ts';
import { migrate } from '../../../src/platform/db/migrate.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { createDatabase, sql } from '../../support/database.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { Servers } from './servers.ts';

const servers = new Servers();
afterEach(() => servers.close());

it('migrates, serves, backs up and restores through session pooling', async () => {
  const { url } = await servers.pgbouncer(await createDatabase({ migrated: false }));
  const server = await TestServer.start({ databaseUrl: url });
  onTestFinished(() => server.stop());
  const run = (...args: string[]) =>
    server.cli([...args, '--data-dir', server.dataDir], { env: { DATABASE_URL: url } });
  await server.apply([hardware('old')]);
  expect((await run('backup', 'file.tar')).code).toBe(0);
  await server.apply([hardware('new')]);
  expect((await run('restore', 'file.tar', '--yes')).stderr).toContain('Stop every replica first');
  await server.process.kill();
  expect(await run('restore', 'file.tar', '--yes')).toMatchObject({ code: 0, stderr: '' });
  expect(await server.sql('select name from hardware')).toEqual([{ name: 'old' }]);
});

it.each(['pool_mode = transaction', 'pool_mode = transaction\nserver_round_robin = 1', 'pool_mode = statement'])(
  'refuses %j, and leaves nothing in the shared sessions',
  async (settings) => {
    const direct = await createDatabase({ migrated: false });
    const { url } = await servers.pgbouncer(direct, settings);
    await Promise.all([1, 2].map(() => sql(url, 'select pg_sleep(0.1)')));
    await expect(migrate(url)).rejects.toThrow('set pool_mode=session');
    const traces = `select name from pg_settings where source = 'session' and name <> 'application_name'
    union select pg_listening_channels() union select name from pg_prepared_statements
    union select locktype from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()
    union select tablename from pg_tables where schemaname = 'public'`;
    for (const _session of [1, 2]) expect(await sql(url, traces)).toEqual([]);
  },
);

it('stops using a pooler whose mode is changed, until it is changed back', async () => {
  const { url, admin } = await servers.pgbouncer(await createDatabase(), 'server_round_robin = 1');
  const db = new Database(url, createLog('silent'));
  onTestFinished(() => db.close());
  const limit = () => db.transaction((tx) => tx.query('show idle_in_transaction_session_timeout')).catch(String);
  expect(await limit()).toEqual([{ idle_in_transaction_session_timeout: '1min' }]);
  await admin("set pool_mode = 'transaction'");
  await expect.poll(limit).toContain('set pool_mode=session');
  await admin("set pool_mode = 'session'");
  await expect.poll(limit).toHaveLength(1);
});

it('says so when the pool is too small', async () => {
  const { url } = await servers.pgbouncer(await createDatabase(), 'default_pool_size = 1');
  await expect(migrate(`${url}?connect_timeout=2`)).rejects.toThrow('its pool is full');
});
