import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { PrivateCluster } from '../../../src/platform/db/private-cluster.ts';
import { sql } from '../../support/database.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { ingot, openSession, privateUrl, processesAt } from './support.ts';

/** Stops a restore at the lock 1: after the statement that `gate.tag` names, or inside its commit. */
const GATE = `
  create schema gate;
  create table gate.tag (tag text);
  create table gate.commits ();
  create function gate.at_commit() returns trigger language plpgsql as
    $$ begin perform pg_catalog.pg_advisory_xact_lock(1); return null; end $$;
  create constraint trigger gate after insert on gate.commits initially deferred
    for each row execute function gate.at_commit();
  create function gate.at_statement() returns event_trigger language plpgsql as $$ begin
    if tg_tag in (select tag from gate.tag) then perform pg_catalog.pg_advisory_xact_lock(1); end if;
    if tg_tag = 'CREATE SCHEMA' then insert into gate.commits default values; end if;
  end $$;
  create event trigger gate on ddl_command_end execute function gate.at_statement()`;

let server: TestServer;
let file: string;
const tokens = { backedUp: '', present: '' };
const query = (text: string) => sql(privateUrl(server.dataDir), text);
const restore = (dataDir = server.dataDir) => ingot('restore', file, '--data-dir', dataDir, '--yes');
const sessions = (where = 'true') => query(`select from pg_stat_activity where application_name = 'psql' and ${where}`);

// The backup is of another site, so that its token and its keys differ too.
beforeAll(async () => {
  const other = await TestServer.start();
  server = await TestServer.start({ databaseUrl: null });
  file = join(server.directory, 'backup.tar');
  await other.apply([
    hardware('backed-up'),
    { kind: 'Secret', metadata: { name: 'site' }, spec: { data: { a: 'b' } } },
  ]);
  const env = { DATABASE_URL: other.databaseUrl };
  expect((await other.cli(['backup', file, '--data-dir', other.dataDir], { env })).code).toBe(0);
  await server.apply([hardware('present')]);
  Object.assign(tokens, { backedUp: other.token, present: server.token });
  await Promise.all([other.stop(), server.process.kill()]);
  await PrivateCluster.open(server.dataDir);
  await query(GATE);
});
afterAll(async () => {
  await server.process.kill();
  await (await PrivateCluster.open(server.dataDir)).stop();
  await server.stop();
});

async function restoreUntil(tag: string) {
  await PrivateCluster.open(server.dataDir);
  await query(`delete from gate.tag; insert into gate.tag values ('${tag}')`);
  const gate = await openSession(server.dataDir);
  await gate.query('select pg_advisory_lock(1)');
  const restoring = restore();
  await expect.poll(() => sessions("wait_event = 'advisory'")).toHaveLength(1);
  return { restoring, open: () => gate.query('select pg_advisory_unlock(1)') };
}

/** What an operator finds who starts the server. */
async function site() {
  await server.restart();
  const machines = (await server.ok('GET', '/hardware')).items.map(
    ({ metadata, status }) => `${metadata.name}${status.heldAt ? ' held' : ''}`,
  );
  const accepts = async (token: string) =>
    (await server.api('GET', '/whoami', undefined, { authorization: `Bearer ${token}` })).status === 200;
  const valid = [await accepts(tokens.backedUp), await accepts(tokens.present)];
  const { status } = await (await fetch(`${server.url}/readyz`)).json();
  await server.process.kill();
  return { machines, token: server.token, valid, status, leftovers: leftovers(server.dataDir) };
}

const leftovers = (dataDir: string) =>
  [...readdirSync(dataDir), ...readdirSync(join(dataDir, 'postgres'))].filter((name) =>
    /^\.ingot|restore|\.new/.test(name),
  );

it.each([
  ['has dropped the tables', 'DROP SCHEMA'],
  ['has made a table', 'CREATE TABLE'],
  ['has loaded the rows', 'CREATE INDEX'],
  ['has sent its commit', 'COMMIT'],
])('a restore that is killed when it %s changes nothing, and leaves no lock', async (_, tag) => {
  const { restoring } = await restoreUntil(tag);
  await restoring.kill('SIGKILL');
  // The gate is still shut, so nothing but the kill has ended these.
  await expect.poll(() => sessions()).toHaveLength(0);
  await expect.poll(() => processesAt(server.directory).join('\n')).not.toMatch(/psql|pg_restore|tar /);
  expect(await query('select name from hardware')).toEqual([{ name: 'present' }]);
  expect(readFileSync(join(server.dataDir, 'admin.token'), 'utf8').trim()).toBe(tokens.present);
});

it('the server then starts on the site as it was', async () => {
  expect(await site()).toEqual({
    machines: ['present'],
    token: tokens.present,
    valid: [false, true],
    status: 'ok',
    leftovers: [],
  });
});

it('a restore that is killed just after its commit is whole and held, and can be run again', async () => {
  const { restoring, open } = await restoreUntil('COMMIT');
  restoring.child.kill('SIGSTOP');
  await open();
  await expect.poll(() => sessions('xact_start is not null')).toHaveLength(0);
  await restoring.kill('SIGKILL');
  const restored = {
    machines: ['backed-up held'],
    token: tokens.backedUp,
    valid: [true, false],
    status: 'ok',
    leftovers: [],
  };
  expect(await site()).toEqual(restored);

  const second = await restoreUntil('CREATE INDEX');
  await second.restoring.kill('SIGKILL');
  await second.open();
  expect(await restore().exited).toMatchObject({ code: 0, stderr: '' });
  expect(await site()).toEqual(restored);
});

it('a restore on a new host that is killed while it creates the database works at the next try', async () => {
  const dataDir = join(server.directory, 'new');
  const home = join(dataDir, 'postgres');
  onTestFinished(() => rmSync(dataDir, { recursive: true }));
  const killed = restore(dataDir);
  await expect.poll(() => existsSync(home) && readdirSync(home).length, { interval: 5 }).toBeTruthy();
  await killed.kill('SIGKILL');

  expect(await restore(dataDir).exited).toMatchObject({ code: 0, stderr: '' });
  await expect.poll(() => processesAt(dataDir)).toEqual([]);
  const cluster = await PrivateCluster.open(dataDir);
  const names = await sql(cluster.url, 'select name from hardware').finally(() => cluster.stop());
  expect([names, leftovers(dataDir)]).toEqual([[{ name: 'backed-up' }], []]);
});
