import { execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { sql } from '../../support/database.ts';
import { hardware, script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { GATE, scenario } from '../../support/workflows.ts';
import { ingot, MiB, openSession, privateUrl, processesAt, randomImage, SmallDisk } from './support.ts';

/** What PostgreSQL says when it has no room to start a session. */
const NO_SESSION = 'could not write init file';

let disk: SmallDisk;
let server: TestServer;
const query = (text: string) => sql(privateUrl(server.dataDir), text);

beforeAll(async () => {
  disk = new SmallDisk(512);
  // The server's log is on that disk too.
  const prefix = [
    'sh',
    '-c',
    `case "$*" in *ingot.js\\ server*) exec 2>>${disk.path}/server.log;; esac; exec "$@"`,
    'sh',
  ];
  const dataDir = join(disk.path, 'data');
  server = await TestServer.start({ databaseUrl: null, dataDir, prefix, newProcesses: true, fastSweeps: true });
  // By default autovacuum looks once a minute.
  await query('alter system set autovacuum_naptime = 1');
  await query('select pg_reload_conf()');
});
afterEach(() => disk.makeRoom());
afterAll(async () => {
  await server?.stop();
  disk.remove();
});

const connect = () => openSession(server.dataDir);
/** Without the WAL, whose files PostgreSQL keeps for reuse. */
const usedMiB = () => Number.parseInt(String(spawnSync('du', ['-sm', '--exclude=pg_wal', server.dataDir]).stdout), 10);
const isReady = async () => (await fetch(`${server.url}/readyz`)).ok;

/**
 * Fills the disk, and has PostgreSQL write until it needs a new file for its WAL, panics and stays down. A panic frees the
 * deleted WAL files that idle sessions kept open. PostgreSQL then recovers, and it takes another round.
 */
async function fillUntilPanic() {
  const isDown = () => !existsSync(join(server.dataDir, 'postgres/data/postmaster.pid'));
  const hasRecovered = () => query('select').then(Boolean, ({ message }) => message === NO_SESSION);
  const round = async () => {
    disk.makeRoom();
    const writer = await connect();
    const writeWal = () => writer.query("select pg_logical_emit_message(true, 'test', ''), pg_switch_wal()");
    do disk.fill();
    while (await writeWal().then(Boolean, () => false));
    await vi.waitUntil(async () => isDown() || (await hasRecovered()), 60_000);
    return isDown();
  };
  await expect.poll(round).toBe(true);
  await expect.poll(isReady).toBe(false);
}

it('refuses an upload that does not fit while the database still has room, and gives its space back', async () => {
  const [small, large] = [join(server.directory, 'small.raw'), join(server.directory, 'large.raw')];
  writeFileSync(small, randomImage(4));
  writeFileSync(large, randomImage(128));
  expect((await server.cli(['image', 'add', 'os', small])).code).toBe(0);
  const [image, used] = [await server.ok('GET', '/images/os'), usedMiB()];
  const watcher = await connect();

  const { code, stderr } = await server.cli(['image', 'add', 'os', large, '--replace']);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/no room for the image.*ingot image delete/)]);
  // A crash would have ended this connection.
  expect((await watcher.query('select count(*)::int from image_contents')).rows).toEqual([{ count: 1 }]);
  expect(await server.ok('GET', '/images/os')).toEqual(image);
  await expect.poll(() => usedMiB() - used, { interval: 250 }).toBeLessThan(8);
  // Deleting it took as much WAL as storing it. A larger image would have needed more than the disk had left.
  expect((await query('show max_wal_size'))[0].max_wal_size).toBe('32MB');
  expect((await server.cli(['image', 'add', 'other', small])).code).toBe(0);
});

it('comes back from a full disk by itself, and a workflow ends with each action run once', async () => {
  const step = (name: string, wait = '') => script(name, `${wait}\necho ${name} | tee -a $SCRATCH.ran`);
  const run = await scenario(server, [step('before'), step('during', GATE), step('after')]);
  await run.agent();
  await expect.poll(async () => (await run.status()).actions[1].state).toBe('running');
  const [acknowledged] = (await run.status()).actions;

  await fillUntilPanic();
  run.open();
  await expect.poll(() => run.read('ran')).toBe('before\nduring\n');
  // More than fits in what is left of the log's last block.
  for (let count = 0; count < 40; count++) {
    const refused = await server.api('POST', '/apply', [hardware('refused')]);
    expect([refused.status, refused.body.message]).toEqual([
      503,
      expect.stringContaining('the database is unavailable'),
    ]);
  }
  expect(run.read('ran')).toBe('before\nduring\n');

  disk.makeRoom();
  await expect.poll(isReady).toBe(true);
  const { state, actions } = await run.ended();
  expect([state, actions[0]]).toEqual(['success', acknowledged]);
  expect(actions.map(({ attempts }) => attempts.length)).toEqual([1, 1, 1]);
  expect(run.read('ran')).toBe('before\nduring\nafter\n');
  expect(await run.logs()).toMatch(/before\n.*during\n.*after\n/s);
  expect((await run.machine()).heldAt).toBeUndefined();
  expect((await server.api('GET', '/hardware/refused')).status).toBe(404);
});

it('is unavailable while PostgreSQL runs and has no room to start a session', async () => {
  const admin = await connect();
  const cache = join(server.dataDir, 'postgres/data/global/pg_internal.init');
  const answer = async () => {
    disk.fill();
    // The first session after a restart writes this file. Deleting it would leave just the room for that.
    if (existsSync(cache)) renameSync(cache, `${cache}.${randomUUID()}`);
    await admin.query("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'ingot-server'");
    const { status, body } = await server.api('GET', '/hardware');
    return [status, body.message];
  };
  await expect.poll(answer).toEqual([503, `the database is unavailable: ${NO_SESSION}`]);
  disk.makeRoom();
  await expect.poll(isReady).toBe(true);
});

describe('a backup', () => {
  let target: SmallDisk;
  let file: string;
  const backUp = (to = file) => ingot('backup', to, '--data-dir', server.dataDir);
  const recorded = async () => (await query("select value from settings where name = 'last-backup'"))[0].value;
  const createdAt = () => JSON.parse(String(execFileSync('tar', ['-xOf', file, 'manifest.json']))).createdAt;

  beforeAll(async () => {
    target = new SmallDisk(64);
    file = join(target.path, 'ingot.tar');
    writeFileSync(join(server.directory, 'kept.raw'), randomImage(2));
    expect((await server.cli(['image', 'add', 'kept', 'kept.raw'])).code).toBe(0);
    expect((await backUp().exited).code).toBe(0);
  });
  afterEach(() => target.makeRoom());
  afterAll(() => target.remove());

  async function expectFailure(message: RegExp, to?: string) {
    const previous = readFileSync(file);
    const { code, stderr } = await backUp(to).exited;
    expect([code === 0, stderr]).toEqual([false, expect.stringMatching(message)]);
    expect(readFileSync(file).equals(previous)).toBe(true);
    expect(readdirSync(target.path).filter((name) => name !== 'filler')).toEqual(['ingot.tar']);
    disk.makeRoom();
    await expect.poll(isReady).toBe(true);
    const metric = /^ingot_last_backup_timestamp_seconds (.*)/m;
    await expect
      .poll(async () => Number(metric.exec(await (await fetch(`${server.url}/metrics`)).text())?.[1]))
      .toBe(Date.parse(createdAt()) / 1000);
    expect(await recorded()).toBe(createdAt());
  }

  it.each([
    ['at once', 0],
    ['during the dump', 0.5],
    ['during the packing', 1.5],
  ])('whose disk is full %s leaves only the previous one', async (_, copies) => {
    target.fill(Math.floor(readFileSync(file).length * copies));
    await expectFailure(/no room for the backup in .*Free some/);
  });

  it("does not take the last room on the database's disk", async () => {
    disk.fill(200 * MiB);
    await expectFailure(/no room for the backup in .*the database/, disk.path);
    expect(readdirSync(disk.path).sort()).toEqual(['data', 'server.log']);
  });

  it('of a database that a full disk has stopped says so', async () => {
    await fillUntilPanic();
    await expectFailure(/disk .* is full/);
  });

  it('that is killed leaves no process, and the next one clears its files', async () => {
    const blocker = await connect();
    await blocker.query('begin; lock table image_blobs');
    const dumps = () =>
      query("select from pg_stat_activity where application_name = 'pg_dump' and wait_event_type = 'Lock'");
    const killed = backUp();
    await expect.poll(dumps).toHaveLength(1);
    await killed.kill('SIGKILL');
    await expect.poll(dumps).toHaveLength(0);
    await expect.poll(() => processesAt(server.dataDir).join('\n')).not.toContain('pg_dump');
    await blocker.query('rollback');

    expect((await backUp().exited).code).toBe(0);
    expect(readdirSync(target.path)).toEqual(['ingot.tar']);
    expect(await recorded()).toBe(createdAt());
  });
});
