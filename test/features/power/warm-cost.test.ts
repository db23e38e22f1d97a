import { afterAll, beforeAll, expect, test } from 'vitest';
import { powerRequests, warmMachines } from '../../../src/features/power/index.ts';
import { readMembers } from '../../../src/features/power/warm/members.ts';
import { describeShortage, findSpares } from '../../../src/features/power/warm/search.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { createDatabase } from '../../support/database.ts';

const FLEET = 4000;
const pool = (selector?: unknown) => ({ id: '00000000-0000-4000-8000-000000000001', spec: { count: 4, selector } });

// No server runs on this database, so no BMC is called.
let db: Database;
beforeAll(async () => {
  db = new Database(await createDatabase(), createLog('silent'));
  await db.query(`
    insert into hardware (id, name, labels, spec, status)
    select gen_random_uuid(), 'm-' || lpad(n::text, 6, '0'), jsonb_build_object('rack', 'r' || n / 10),
      '{"arch": "x86_64", "bmc": {"address": "ipmi://bmc.invalid"}}',
      '{"standing": "accepted", "wipe": {"id": "1", "state": "done", "result": "quick"}}'
    from generate_series(0, ${FLEET - 1}) n`);
  await db.query("update power_reviews set due_at = now() + interval '1h'");
  await db.query(`insert into warm_pools (id, name, spec) values ('${pool().id}', 'spare', '{}')`);
  await db.query(`
    insert into warm_machines (hardware_id, pool_id, state, wipe_id, start_id, boot_image, due_at)
    select id, '${pool().id}', 'ready', '1', id, '', now() from hardware order by name limit 4`);
  await db.query('vacuum analyze');
});
afterAll(() => db.close());

/** The result of `work`, and how many rows of any table it read. */
const withRowsRead = (work) =>
  db.transaction(async (tx) => {
    const sql = 'select sum(seq_tup_read + coalesce(idx_tup_fetch, 0))::int as rows from pg_stat_xact_user_tables';
    const [before] = await tx.query(sql);
    const result = await work(tx);
    return { result, rows: (await tx.query(sql))[0].rows - before.rows };
  });

const names = (machines) => machines.map(({ name }) => name).join();

test.for([
  ["a pool's machines", async (tx) => (await readMembers(tx, pool())).length, 4],
  ['the warm machines for a claim', async (tx) => (await warmMachines(tx)).size, 4],
  ['the next machines', async (tx) => names(await findSpares(tx, pool(), 2)), 'm-000004,m-000005'],
  ['those of one rack', async (tx) => names(await findSpares(tx, pool({ rack: 'r390' }), 2)), 'm-003900,m-003901'],
  ['that none matches', async (tx) => names(await findSpares(tx, pool({ rack: 'none' }), 2)), ''],
  ['why', (tx) => describeShortage(tx, pool({ rack: 'none' })), 'no other machine is available and matches'],
  ['the due power checks', (tx) => powerRequests(tx, undefined, 1).due(), []],
] as const)('finding %s does not read the fleet', async ([, work, expected]) => {
  const { result, rows } = await withRowsRead(work);
  expect(result).toEqual(expected);
  expect(rows).toBeLessThan(100);
});

test("a change to a machine's record makes its power check due, and none is kept for one outside the pool", async () => {
  await db.query("update hardware set revision = 2 where name = 'm-000100'");
  await db.query("update hardware set revision = 2, status = '{}' where name = 'm-000101'");
  const { result, rows } = await withRowsRead((tx) => powerRequests(tx, undefined, 1).due());
  expect([result.length, rows < 100]).toEqual([1, true]);
  expect(await db.query('select count(*)::int from power_reviews')).toEqual([{ count: FLEET - 1 }]);
});
