import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { gauges } from '../../src/apps/server/wiring.ts';
import { Database } from '../../src/platform/db/database.ts';
import { findPostgres } from '../../src/platform/db/postgres-programs.ts';
import { countsSql, foldTallies } from '../../src/platform/records/tallies.ts';
import { createLog } from '../../src/platform/system/log.ts';
import { createDatabase, runMigrations } from '../support/database.ts';
import { seeded } from '../support/random.ts';

const TRUTH = {
  workflows: 'select state, count(*) from workflows group by 1',
  machines: 'select phase, count(*) from hardware group by 1',
  'held machines': "select '', count(*) from hardware where 'held' = any(blockers)",
  'connected agents': "select '', count(stream_id) from agents",
  'unlisted members': `select id::text, sum(n) from (select claim_id, 1 from hardware where claim_id is not null
    union all select id, -jsonb_array_length(status->'members') from claims) each (id, n) group by 1`,
};

/** One statement for each, so that the tally and the truth are of one moment. */
async function expectTrue(db: Database) {
  for (const [name, truth] of Object.entries(TRUTH)) {
    const [{ kept, counted }] = await db.query(
      `select (select json_object_agg(key, value) from (${countsSql(name, 'key')}) t) as kept,
         (select json_object_agg(key, value) from (${truth}) t (key, value) where value <> 0) as counted`,
    );
    expect(kept, name).toEqual(counted);
  }
}

function open(url: string) {
  const db = new Database(url, createLog('silent'));
  onTestFinished(() => db.close());
  return db;
}

const ADD_MACHINE =
  "insert into hardware (id, name, spec, status) values ($1::uuid, $1, '{}', $2) on conflict do nothing";
const ADD_WORKFLOW = `insert into workflows (id, name, spec, status, state, hardware_ids, plan)
  values ($1::uuid, $1, '{}', '{}', $2, $3, '{}') on conflict do nothing`;
const [machines, workflows, claims] = [12, 30, 2].map((length) => Array.from({ length }, () => randomUUID()));

/** Makes random changes to a few rows, each alone in a transaction. Some are rolled back. */
async function churn(db: Database, seed: number, changes: number) {
  const random = seeded(seed);
  const one = <T>(items: T[]) => items[Math.floor(random.between(0, items.length))];
  const state = () => one(['pending', 'running', 'success', 'failed', 'timeout', 'cancelled']);
  const status = () => one([{}, { standing: 'accepted' }, { heldAt: 'now' }, { claim: { id: one(claims) } }]);
  const statements = [
    () => [ADD_MACHINE, one(machines), status()],
    () => [ADD_MACHINE, one(machines), status()],
    () => ['update hardware set status = $2 where id = $1', one(machines), status()],
    () => ['delete from hardware where id = $1', one(machines)],
    () => [ADD_WORKFLOW, one(workflows), state(), []],
    () => ['update workflows set state = $2 where id = $1', one(workflows), state()],
    () => ['delete from workflows where id = $1', one(workflows)],
    () => [
      `insert into agents (hardware_id, boot_id, version, stream_id) select id, '', '', $2 from hardware where id = $1 for key share
       on conflict (hardware_id) do update set stream_id = $2`,
      one(machines),
      one([null, randomUUID(), randomUUID()]),
    ],
    () => [
      "insert into claims (id, name, spec, status) values ($1::uuid, $1, '{}', $2) on conflict (id) do update set status = $2",
      claims[seed % claims.length],
      { members: Array(one([0, 1, 3])).fill({}) },
    ],
  ];
  const undone = new Error('undone');
  for (let change = 0; change < changes; change++) {
    const [[text, ...values], isUndone] = [one(statements)(), random.between(0, 1) < 0.1];
    await db
      .transaction(async (tx) => {
        await tx.query(text, values);
        if (isUndone) throw undone;
      })
      .catch((error) => {
        // Two inserts of one claim may also meet on its name.
        if (error !== undone && error.code !== '23505') throw error;
      });
  }
}

it('stay true at every moment while replicas write and fold, and in a restored dump', async () => {
  const url = await createDatabase();
  const [first, second] = [open(url), open(url)];
  let isWriting = true;
  const repeat = async (step) => {
    while (isWriting) await step();
  };
  const writing = Promise.all([1, 2, 3, 4].map((seed) => churn(seed % 2 ? first : second, seed, 100))).finally(() => {
    isWriting = false;
  });
  await Promise.all([
    writing,
    ...[first, second].map((db) => repeat(() => foldTallies(db))),
    repeat(() => expectTrue(first)),
  ]);
  await foldTallies(first);
  expect(await first.query('select from tally_changes union all select from tallies where amount = 0')).toEqual([]);

  await churn(first, 5, 30);
  const copy = await createDatabase({ migrated: false });
  const input = execFileSync(join(findPostgres(), 'pg_dump'), [url]);
  execFileSync(join(findPostgres(), 'psql'), ['-q', '-1', '-v', 'ON_ERROR_STOP=1', copy], { input });
  const restored = open(copy);
  await expectTrue(restored);
  await churn(restored, 6, 30);
  await expectTrue(restored);
});

it("make no workflow wait for another's transaction, or for a fold", async () => {
  const url = await createDatabase();
  const db = open(url);
  for (const at of [0, 1]) {
    await db.query(ADD_MACHINE, [machines[at], {}]);
    await db.query(ADD_WORKFLOW, [workflows[at], 'running', [machines[at]]]);
  }
  const fail = (at: number) => `update workflows set state = 'failed' where id = '${workflows[at]}'`;
  const slow = new pg.Client(url);
  await slow.connect();
  onTestFinished(() => slow.end());
  await slow.query(`begin; ${fail(0)}`);
  await foldTallies({ transaction: (work) => work({ query: async (...args) => (await slow.query(...args)).rows }) });
  await db.query(`set lock_timeout = 1; ${fail(1)}; reset lock_timeout`);
  await foldTallies(db);
  await slow.query('commit');
  expect(await db.query(gauges.ingot_workflows.sql)).toEqual([{ state: 'failed', value: '2' }]);
});

it('start true after an upgrade, which also finds last workflows, recent endings and erasures', async () => {
  const url = await createDatabase({ migrated: false });
  await runMigrations(url, (name) => name < '023');
  const db = open(url);
  await churn(db, 7, 150);
  await db.query("update workflows set updated_at = now() - interval '1 day'");
  const [mended, broken, deleted, shared] = Array.from({ length: 4 }, () => randomUUID());
  const erasure = {
    device: '/dev/sda',
    serial: 'S1',
    wwn: '',
    method: 'zero',
    at: '2020-01-01T00:00:00Z',
    workflow: 'w',
  };
  await db.query(ADD_MACHINE, [mended, { erasures: [{ ...erasure, usedAt: erasure.at }] }]);
  await db.query(ADD_MACHINE, [broken, {}]);
  await db.query(ADD_WORKFLOW, [shared, 'failed', [mended, broken, deleted]]);
  await db.query(ADD_WORKFLOW, [randomUUID(), 'success', [mended]]);
  await runMigrations(url, (name) => name >= '023');

  await expectTrue(db);
  expect(await db.query('select hardware_id, workflow_id from last_workflows where failed')).toEqual([
    { hardware_id: broken, workflow_id: shared },
  ]);
  expect(await db.query(`${gauges.ingot_workflows_recently_ended.sql} order by 1`)).toEqual([
    { state: 'failed', value: '1' },
    { state: 'success', value: '1' },
  ]);
  expect(await db.query('select hardware, erasure from erasures')).toEqual([{ hardware: mended, erasure }]);
});
