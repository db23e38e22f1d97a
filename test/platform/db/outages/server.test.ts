import pg from 'pg';
import { describe, it } from 'vitest';
import { INGOT, launch } from '../../../support/processes.ts';
import { TestServer } from '../../../support/server.ts';
import { outageLab } from './site.ts';

describe.concurrent('DHCP and the API come back', () => {
  it('after the database was silent, and after only old connections were', async ({ expect, onTestFinished }) => {
    const lab = await outageLab(onTestFinished);
    const postgres = await lab.servers.postgres();
    const { lease, write, apiIsBack } = await lab.start(postgres.url);
    const address = await lease();

    const restore = await lab.drop(postgres.port);
    const asking = lease();
    await expect(write()).rejects.toThrow('the database is unavailable');
    await restore();
    expect((await Promise.all([asking, apiIsBack()]))[0]).toBe(address);

    await lab.dropOld(postgres.port);
    expect((await Promise.all([lease(), apiIsBack()]))[0]).toBe(address);
  });

  it('through PgBouncer, after the database behind it was silent, and after old connections to it were', async ({
    expect,
    onTestFinished,
  }) => {
    const lab = await outageLab(onTestFinished);
    const postgres = await lab.servers.postgres();
    const pooler = await lab.servers.pgbouncer(postgres.url);
    const { lease, write, apiIsBack } = await lab.start(pooler.url);
    const address = await lease();

    const restore = await lab.drop(postgres.port);
    const asking = lease();
    await expect(write()).rejects.toThrow('the database is unavailable');
    await restore();
    expect((await Promise.all([asking, apiIsBack()]))[0]).toBe(address);

    await lab.dropOld(pooler.port);
    expect((await Promise.all([lease(), apiIsBack()]))[0]).toBe(address);
  });

  it('on a promoted standby, which backup and restore find too', async ({ expect, onTestFinished }) => {
    const lab = await outageLab(onTestFinished);
    const primary = await lab.servers.postgres();
    const standby = await lab.servers.postgres({ standbyOf: primary });
    const url = `postgres://ingot@127.0.0.1:${standby.port},127.0.0.1:${primary.port}/postgres?target_session_attrs=read-write`;
    const { site, lease, apiIsBack } = await lab.start(url);
    const address = await lease();

    // Replication goes on over a unix socket, so the standby loses nothing.
    await lab.drop(primary.port);
    const [{ lsn }] = await primary.sql('select pg_current_wal_lsn() as lsn');
    await expect.poll(() => standby.sql(`select where pg_last_wal_replay_lsn() >= '${lsn}'`)).toHaveLength(1);
    const { server } = site;
    const run = (...args: string[]) =>
      server.cli([...args, '--data-dir', server.dataDir], { env: { DATABASE_URL: `${url}&connect_timeout=3` } });
    expect((await run('backup', 'file.tar')).stderr).toMatch(/it is read-only, as a standby is; .*no answer in 3 s/);
    await standby.sql('select pg_promote()');
    expect((await Promise.all([lease(), apiIsBack()]))[0]).toBe(address);
    expect(server.process.printed.stderr).not.toContain('every machine is held');

    expect((await run('backup', 'file.tar')).code).toBe(0);
    await server.process.kill();
    await standby.sql("update hardware set name = 'renamed' where name = 'node-1'");
    expect(await run('restore', 'file.tar', '--yes')).toMatchObject({ code: 0, stderr: '' });
    expect(await standby.sql("select from hardware where name = 'node-1'")).toHaveLength(1);
  });
});

it.concurrent('a server starts after another one went silent while it migrated', async ({ expect, onTestFinished }) => {
  const lab = await outageLab(onTestFinished);
  const postgres = await lab.servers.postgres();
  const blocker = new pg.Client(postgres.local);
  await blocker.connect();
  await blocker.query('begin; create table settings ()');
  const ports = ['api', 'agent', 'boot'].flatMap((name) => [`--${name}-addr`, '127.0.0.1:0']);
  const first = launch(INGOT, ['server', '--data-dir', await lab.servers.directory(), ...ports], {
    prefix: lab.net.enter,
    env: { DATABASE_URL: postgres.url },
  });
  await expect.poll(() => postgres.sql('select from pg_locks where not granted')).toHaveLength(1);
  await lab.dropOld(postgres.port);
  await first.kill('SIGKILL');
  await blocker.end();

  const second = await TestServer.start({ databaseUrl: postgres.url, prefix: lab.net.enter });
  onTestFinished(() => second.stop());
  expect(await postgres.sql('select from hardware')).toEqual([]);
});
