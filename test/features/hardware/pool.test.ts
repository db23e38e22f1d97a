import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { BLOCKERS } from '../../../src/contract/schema/blocker.ts';
import { mapValues } from '../../../src/contract/schema/collections.ts';
import { type Lifecycle, phaseOf, phases } from '../../../src/contract/schema/lifecycle.ts';
import { allowsSql, blockerOf } from '../../../src/features/hardware/availability.ts';
import { hardwareKind } from '../../../src/features/hardware/kind.ts';
import { OBSERVED_TOPIC, observe } from '../../../src/features/hardware/observations.ts';
import { addToClaim, releaseFromClaim } from '../../../src/features/hardware/pool.ts';
import { lockHardware, readHardware } from '../../../src/features/hardware/store.ts';
import { storeTransition } from '../../../src/features/hardware/transitions.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { findRow } from '../../../src/platform/records/store.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { createDatabase } from '../../support/database.ts';

let db: Database;
beforeAll(async () => {
  db = new Database(await createDatabase(), createLog('silent'));
});
afterAll(() => db.close());

async function add(status: object, spec: object = {}) {
  const id = randomUUID();
  await db.query('insert into hardware (id, name, spec, status) values ($1, $2, $3, $4)', [id, `m${id}`, spec, status]);
  return id;
}
const phasesOf = async (...ids: string[]) =>
  (
    await db.query<{ phase: string }>('select phase from hardware where id = any($1) order by array_position($1, id)', [
      ids,
    ])
  ).map(({ phase }) => phase);
const accepted = { standing: 'accepted' };
const newClaim = () => ({ id: randomUUID(), name: 'web' });

test('the stored columns and `blocker` agree on what may be done to any machine', async () => {
  const maybe = (value) => fc.option(value, { nil: undefined, freq: 2 });
  const machine = fc.record({
    spec: fc.record({
      protected: maybe(fc.boolean()),
      cordoned: maybe(fc.boolean()),
      interfaces: fc.subarray([{ mac: 'a' }, { mac: 'b' }, { name: 'bond0' }], { minLength: 1 }),
      netboot: maybe(
        fc.record({
          bootFiles: maybe(fc.subarray([{ mac: 'a' }, { mac: 'b' }, {}], { minLength: 1 })),
          bootFilesStartAgent: maybe(fc.boolean()),
        }),
      ),
    }),
    status: fc.record({
      standing: maybe(fc.constantFrom('accepted', 'accepted', 'discovered', 'rejected', 'retired')),
      wipe: maybe(fc.record({ state: fc.constantFrom('done', 'done', 'due', 'failed') })),
      ...mapValues(
        { claim: newClaim(), installed: {}, adoptedAt: 'x', takenBy: 'x', heldAt: 'x', check: {} },
        (value) =>
          fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, { arbitrary: fc.constant(value), weight: 1 }),
      ),
    }),
    switchingOff: fc.boolean(),
  });
  const intents = Object.keys(BLOCKERS);
  await fc.assert(
    fc.asyncProperty(machine, async (row) => {
      const id = await add(row.status, row.spec);
      await db.query('update hardware set switching_off = $2 where id = $1', [id, row.switchingOff]);
      const [stored] = await db.query(
        `select array[${intents.map(allowsSql)}] as allowed from hardware where id = $1`,
        [id],
      );
      const [read] = await readHardware(db, [id]);
      expect(stored.allowed).toEqual(intents.map((intent) => blockerOf(read, intent) === undefined));
    }),
    {
      numRuns: 300,
      examples: [
        [{ spec: {}, status: accepted, switchingOff: false }],
        [{ spec: {}, status: accepted, switchingOff: true }],
      ],
    },
  );
});

test('an observation shows in the status, and neither rewrites the record nor wakes its controllers', async () => {
  const id = await add(accepted);
  const version = async () => (await db.query('select xmin from hardware where id = $1', [id]))[0].xmin;
  const before = await version();
  const heard = [];
  for (const topic of ['Hardware', OBSERVED_TOPIC])
    onTestFinished(db.notifications.subscribe(topic, () => heard.push(topic)));
  const see = (fields) =>
    db.transaction((tx) =>
      observe(tx, [
        [id, fields],
        [randomUUID(), fields],
      ]),
    );

  await see({ address: '192.0.2.7', firmware: 'uefi' });
  await see({ address: '192.0.2.7' });
  expect(heard).toEqual([OBSERVED_TOPIC]);
  await see({ address: null });
  expect((await readHardware(db, [id]))[0].status).toEqual({ ...accepted, firmware: 'uefi' });
  expect(await version()).toBe(before);

  await db.transaction(async (tx) =>
    storeTransition(tx, (await lockHardware(tx, [id]))[0], { type: 'x', message: '', status: { takenBy: 'x' } }),
  );
  expect(await db.query('select status from hardware where id = $1', [id])).toEqual([
    { status: { ...accepted, takenBy: 'x' } },
  ]);
});

test('SQL and TypeScript agree on every phase', async () => {
  const statuses = [undefined, 'discovered', 'rejected', 'accepted', 'retired'].flatMap((standing) =>
    [undefined, 'due', 'failed', 'done'].flatMap((state) =>
      [{}, { claim: newClaim() }, { installed: {} }, { adoptedAt: 'x' }, { takenBy: 'x' }, { projectUse: {} }].map(
        (use) => ({ standing, wipe: state && { state }, ...use }) as Lifecycle,
      ),
    ),
  );
  const found = await phasesOf(...(await Promise.all(statuses.map((status) => add(status)))));
  expect(found).toEqual(statuses.map(phaseOf));
  expect(new Set(found)).toEqual(new Set(phases));
});

test('of claims that race for a machine, one owns it', async () => {
  const id = await add(accepted);
  const results = await Promise.allSettled(
    [1, 2, 3, 4].map(() => db.transaction((tx) => addToClaim(tx, [id], newClaim()))),
  );
  expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
});

test('a claim owns all its machines or none', async () => {
  const [free, cordoned] = [await add(accepted), await add(accepted, { cordoned: true })];
  await expect(db.transaction((tx) => addToClaim(tx, [free, cordoned], newClaim()))).rejects.toThrow(
    'is not available',
  );
  expect(
    await db.query(`select id from hardware where id = any($1) and ${allowsSql('claim')}`, [[free, cordoned]]),
  ).toEqual([{ id: free }]);
});

test('the end of a claim has its machines wiped, except those that are protected', async () => {
  const claim = newClaim();
  const [plain, guarded] = [await add(accepted), await add(accepted)];
  await db.transaction((tx) => addToClaim(tx, [plain, guarded], claim));
  await db.query(`update hardware set spec = '{"protected": true}' where id = $1`, [guarded]);
  await db.transaction((tx) => releaseFromClaim(tx, newClaim(), [plain]));
  expect(await phasesOf(plain)).toEqual(['in-use']);
  await db.transaction((tx) => releaseFromClaim(tx, claim));
  expect(await phasesOf(plain, guarded)).toEqual(['wiping', 'in-use']);
});

test.each([
  ['lockHardware', (tx, id) => lockHardware(tx, [id])],
  ['findRow', async (tx, id) => [await findRow(tx, hardwareKind, id, { lock: true })]],
])('a transaction that waits in %s sees the inventory that was stored under the lock', async (_, lock) => {
  const id = await add(accepted);
  const inventory = { disks: [{ serial: 'new' }] };
  const waits = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
  const { waiter } = await db.transaction(async (tx) => {
    await lockHardware(tx, [id]);
    await observe(tx, [[id, { inventory }]]);
    const waiter = db.transaction((other) => lock(other, id));
    await expect.poll(() => db.query(waits)).toHaveLength(1);
    return { waiter };
  });
  expect((await waiter)[0].status.inventory).toEqual(inventory);
});
