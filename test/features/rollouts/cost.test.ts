import { readFileSync } from 'node:fs';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import type { Target } from '../../../src/contract/schema/rollout.ts';
import * as targetRows from '../../../src/features/rollouts/target-rows.ts';
import type { Transaction } from '../../../src/platform/db/database.ts';
import { knownMigrations } from '../../../src/platform/db/migrate.ts';
import { packagePath } from '../../../src/platform/system/package.ts';
import { createDatabase, sql } from '../../support/database.ts';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { Crew, record, register, statusOf } from '../jobs/support.ts';

const [MACHINES, RACKS] = [120, 3];

const id = (at: number) => `00000000-0000-4000-8000-${String(at).padStart(12, '0')}`;

const WITNESS = `
  create table written (what text, bytes int);
  create function note_write() returns trigger language plpgsql as $$ begin
    insert into written values (coalesce(to_jsonb(new)#>>'{target,hardware}', 'rollout'), length(to_jsonb(new)::text));
    return null;
  end $$;
  create trigger note_write after insert or update on rollouts for each row execute function note_write();
  create trigger note_write after insert or update on rollout_targets for each row execute function note_write()`;

it('writes only the targets that change, and finds a free rack far down its list', async () => {
  const server = await TestServer.start();
  const crew = new Crew();
  onTestFinished(async () => {
    await crew.stop();
    await server.stop();
  });
  const racks = Array.from({ length: MACHINES }, (_, at) => ({ rack: `r${Math.floor((at * RACKS) / MACHINES)}` }));
  const hardware = await register(server, 'node', racks);
  const spec = { selector: {}, template: 'step', maxParallel: 10, topologyKey: 'rack' };
  await server.apply([template('step', [{ name: 'step', uses: 'noop' }]), record('Rollout', 'all', spec)]);
  const running = async () =>
    (await statusOf(server, '/rollouts/all')).targets.flatMap((each) =>
      each.state === 'running' ? each.hardware : [],
    );
  const inRack = (rack: number) => hardware.filter((_, at) => racks[at].rack === `r${rack}`).sort();
  expect((await running()).sort()).toEqual([0, 1, 2].map((rack) => inRack(rack)[0]).sort());

  await server.sql(WITNESS);
  const [first, second, third] = inRack(2);
  await crew.start(server, [first, second]);
  await expect.poll(running).toContain(third);
  await server.ok('POST', '/rollouts/all/pause');
  await server.ok('POST', '/rollouts/all/resume');

  const written = await server.sql('select what, max(bytes) as bytes from written group by what order by what');
  expect(written.map(({ what }) => what)).toEqual([first, second, third, 'rollout']);
  expect(Math.max(...written.map(({ bytes }) => bytes))).toBeLessThan(1000);
});

it('reads few of 10,000 targets in a step, whether or not PostgreSQL has statistics on them', async () => {
  const client = new pg.Client(await createDatabase());
  await client.connect();
  onTestFinished(() => client.end());
  const db = { query: async (text, values) => (await client.query(text, values)).rows, notify() {} } as Transaction;
  // Half are done. Each of 20 racks has one running, except the last.
  const placed = Array.from({ length: 10_000 }, (_, position) => {
    const state = position < 5000 ? 'success' : position % 250 === 0 && position < 9750 ? 'running' : 'waiting';
    const workflowId = state === 'waiting' ? undefined : id(position);
    const domain = `r${Math.floor(position / 250)}`;
    return { position, target: { hardware: 'node', hardwareId: id(position), state, workflowId, domain } as Target };
  });
  await db.query("insert into rollouts (id, name, spec) values ($1, 'a', '{}')", [id(1)]);
  await targetRows.writeTargets(db, id(1), placed);
  const rowsRead = async () => {
    const counted =
      "select seq_tup_read + idx_tup_fetch as rows from pg_stat_xact_user_tables where relname = 'rollout_targets'";
    return Number((await client.query(counted)).rows[0].rows);
  };

  for (const before of ['begin', 'analyze rollout_targets']) {
    await db.query(before);
    const from = await rowsRead();
    expect(await targetRows.followedTargets(db, id(1))).toHaveLength(19);
    expect(await targetRows.followedTargets(db, id(1), [id(5250)])).toEqual([placed[5250]]);
    expect(await targetRows.waitingTargets(db, id(1), 1)).toEqual([placed[5001]]);
    expect(await targetRows.firstWithRoom(db, id(1), 1)).toEqual(placed[9750]);
    expect(await targetRows.countFailures(db, id(1))).toBe(0);
    expect(await targetRows.firstUnconfirmed(db, id(1))).toEqual([]);
    const read = (await rowsRead()) - from;
    expect(read, before).toBeGreaterThan(19);
    expect(read, before).toBeLessThan(200);
  }
});

it('moves the targets of stored rollouts into their table, whole and in order', async () => {
  const url = await createDatabase({ migrated: false });
  const files = await knownMigrations();
  const split = files.findIndex((name) => name.startsWith('020'));
  const run = (names: string[]) =>
    sql(url, names.map((name) => readFileSync(packagePath('migrations', name), 'utf8')).join('\n'));
  await run(files.slice(0, split));
  const targets = [
    { state: 'success', workflow: 'w', workflowId: id(7), earlier: ['v'], domain: '' },
    { state: 'waiting', awaitsConfirmation: true, installed: 'linux of 2026-03-02', domain: 'räck "1"' },
    { state: 'skipped', message: 'protected' },
    ...Array(9).fill({ state: 'waiting' }),
  ].map((target, at) => ({ hardware: `node-${12 - at}`, hardwareId: id(at), ...target }));
  const rest = { state: 'paused', counts: { success: 1, waiting: 10, skipped: 1 }, tolerated: [id(9)] };
  await sql(url, "insert into rollouts (id, name, spec, status) values ($1, 'a', '{}', $2), ($3, 'b', '{}', $4)", [
    id(1),
    { ...rest, targets },
    id(2),
    { ...rest, targets: targets.slice(2) },
  ]);
  await run(files.slice(split, split + 1));

  const moved = await sql(
    url,
    `select status, (select json_agg(target order by position) from rollout_targets where rollout_id = id) as targets
     from rollouts order by name`,
  );
  expect(moved).toEqual([
    { status: { ...rest, unconfirmed: 1 }, targets },
    { status: rest, targets: targets.slice(2) },
  ]);
  // As a replica of the version before would.
  const insert = "insert into rollouts (id, name, spec, status) values ($1, 'c', '{}', $2)";
  await expect(sql(url, insert, [id(3), { ...rest, targets }])).rejects.toThrow('upgrade_this_replica');
});
