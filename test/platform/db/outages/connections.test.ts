import pg from 'pg';
import { describe, it, type TestContext } from 'vitest';
import { backUp } from '../../../../src/features/recovery/backup.ts';
import { Database } from '../../../../src/platform/db/database.ts';
import { migrate } from '../../../../src/platform/db/migrate.ts';
import { createLog } from '../../../../src/platform/system/log.ts';
import { createDatabase, sql } from '../../../support/database.ts';
import { Servers } from '../servers.ts';

/** Longer than each of the watchdog's deadlines. */
const LONG_SECONDS = 20;
const MIGRATION_LOCK = 0x696e676f74;

async function setUp({ onTestFinished }: TestContext, migrated = true) {
  const servers = new Servers();
  onTestFinished(() => servers.close());
  const direct = await createDatabase({ migrated });
  const open = (url: string) => {
    const db = new Database(url, createLog('silent'));
    onTestFinished(() => db.close());
    return db;
  };
  const other = new pg.Client(direct);
  await other.connect();
  onTestFinished(() => other.end());
  return { servers, direct, relay: await servers.relay(direct), open, other };
}

describe.concurrent('a statement that takes long', () => {
  it('is left alone, as is a wait for a lock, also when the pooler has no session left', async (context) => {
    const { servers, direct, open } = await setUp(context);
    const db = open((await servers.pgbouncer(direct, 'default_pool_size = 3')).url);
    const work = () =>
      db.transaction((tx) => tx.query(`select pg_advisory_xact_lock(1), pg_sleep(${LONG_SECONDS / 2})`));
    await db.query('select');
    context.expect(await Promise.all([work(), work()])).toHaveLength(2);
  });

  it('is left alone when it is a migration, or waits for one', async (context) => {
    const { relay, other } = await setUp(context, false);
    await other.query('begin; create table settings ()');
    await Promise.all([
      migrate(relay.url),
      migrate(relay.url),
      other.query(`select pg_sleep(${LONG_SECONDS}); rollback`),
    ]);
    context.expect((await other.query('select from hardware')).rowCount).toBe(0);
  });

  it('is left alone while it is still on its way over a slow link', async (context) => {
    const { relay, open } = await setUp(context);
    relay.bytesPerSecond = 100_000;
    const rows = await open(relay.url).query('select length($1::bytea)', [Buffer.alloc(1_200_000)]);
    context.expect(rows).toEqual([{ length: 1_200_000 }]);
  });

  it('is left alone when only the connection that watches it goes silent', async (context) => {
    const { relay, open } = await setUp(context);
    const long = open(relay.url).query(`select pg_sleep(${LONG_SECONDS})`);
    await context.expect.poll(() => relay.hasSeen('as working')).toBe(true);
    relay.silence('as working');
    context.expect(await long).toHaveLength(1);
  });
});

describe.concurrent('a connection that goes silent', () => {
  it('fails its transaction, whose lock is then free', async (context) => {
    const { relay, open } = await setUp(context);
    const db = open(relay.url);
    const lost = db.transaction(async (tx) => {
      await tx.query('set local idle_in_transaction_session_timeout = 0; select pg_advisory_xact_lock(1)');
      relay.silence('pg_advisory_xact_lock');
    });
    await context.expect(lost).rejects.toThrow('the database is unavailable: the connection has gone silent');
    context.expect(await db.query('select pg_advisory_xact_lock(1)')).toHaveLength(1);
  });

  it('is replaced if it only listens, and the gap is reported', async (context) => {
    const { relay, direct, open } = await setUp(context);
    const [listener, sender] = [open(relay.url).notifications, open(direct).notifications];
    await listener.listen();
    relay.silence('listen ingot');
    await new Promise<void>((resolve) => listener.onGap(resolve));
    await sender.listen();
    const heard = new Promise((resolve) => listener.subscribe('Thing', resolve));
    sender.publish('Thing', 'one');
    context.expect(await heard).toBe('one');
  });

  it("ends a wait for another replica's migration", async (context) => {
    const { relay, other } = await setUp(context);
    await other.query('select pg_advisory_lock($1)', [MIGRATION_LOCK]);
    const waiting = migrate(relay.url);
    await context.expect.poll(() => relay.hasSeen('pg_advisory_lock')).toBe(true);
    relay.takesNew = false;
    relay.silence();
    await context.expect(waiting).rejects.toThrow('lost the database');
    await context.expect(migrate(`${relay.url}?connect_timeout=1`)).rejects.toThrow('no answer in 1 s');
  });

  it('ends a migration, and the next start makes it', async (context) => {
    const { relay, other } = await setUp(context, false);
    await other.query('begin; create table settings ()');
    const first = migrate(relay.url);
    await context.expect.poll(() => relay.hasSeen('create table settings')).toBe(true);
    relay.silence('create table settings');
    await other.query('rollback');
    await context.expect(first).rejects.toThrow(/lost the database.*Start the server again/);
    await migrate(relay.url);
    context.expect((await other.query('select from hardware')).rowCount).toBe(0);
  });

  it('ends a backup', async (context) => {
    const { servers, relay, direct, other } = await setUp(context);
    const dataDir = await servers.directory();
    await other.query('begin; lock table hardware');
    const backup = backUp({ url: relay.url, dataDir, keyFile: `${dataDir}/key` }, `${dataDir}/file.tar`);
    await context.expect.poll(() => relay.hasSeen('LOCK TABLE')).toBe(true);
    relay.silence();
    await context.expect(backup).rejects.toThrow('lost the database');
    context.expect(await sql(direct, "select from settings where name = 'last-backup'")).toEqual([]);
  });

  it('does not hold up a stop', async (context) => {
    const { relay } = await setUp(context);
    const db = new Database(relay.url, createLog('silent'));
    await Promise.all([db.notifications.listen(), db.query('select')]);
    relay.takesNew = false;
    relay.silence();
    await context.expect(db.close()).resolves.toBeUndefined();
  });
});

it.concurrent('follows a switchover in which the old primary still answers, with no target_session_attrs', async (context) => {
  const { servers, open } = await setUp(context);
  const old = await servers.postgres();
  const standby = await servers.postgres({ standbyOf: old });
  const db = open(`postgres://ingot@127.0.0.1:${standby.port},127.0.0.1:${old.port}/postgres`);
  const port = () => db.query('select inet_server_port() as port').catch(String);
  context.expect(await port()).toEqual([{ port: old.port }]);
  await old.sql('alter system set default_transaction_read_only = on');
  await old.sql('select pg_reload_conf()');
  await standby.sql('select pg_promote()');
  await context.expect.poll(port).toEqual([{ port: standby.port }]);
});
