import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Lifecycle, phaseOf, phases } from '../../../src/contract/schema/lifecycle.ts';
import { CLAIMABLE, own, releaseFromClaim } from '../../../src/features/hardware/pool.ts';
import { Database } from '../../../src/platform/db/database.ts';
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

test('SQL and TypeScript agree on every phase', async () => {
  const statuses = [undefined, 'discovered', 'rejected', 'accepted', 'retired'].flatMap((standing) =>
    [undefined, 'due', 'failed', 'done'].flatMap((state) =>
      [{}, { claim: newClaim() }, { installed: {} }, { adoptedAt: 'x' }, { takenBy: 'x' }].map(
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
  const results = await Promise.allSettled([1, 2, 3, 4].map(() => db.transaction((tx) => own(tx, [id], newClaim()))));
  expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
});

test('a claim owns all its machines or none', async () => {
  const [free, cordoned] = [await add(accepted), await add(accepted, { cordoned: true })];
  await expect(db.transaction((tx) => own(tx, [free, cordoned], newClaim()))).rejects.toThrow('is not available');
  expect(await db.query(`select id from hardware where id = any($1) and ${CLAIMABLE}`, [[free, cordoned]])).toEqual([
    { id: free },
  ]);
});

test('the end of a claim has its machines wiped, except those that are protected', async () => {
  const claim = newClaim();
  const [plain, guarded] = [await add(accepted), await add(accepted)];
  await db.transaction((tx) => own(tx, [plain, guarded], claim));
  await db.query(`update hardware set spec = '{"protected": true}' where id = $1`, [guarded]);
  await db.transaction((tx) => releaseFromClaim(tx, newClaim(), [plain]));
  expect(await phasesOf(plain)).toEqual(['in-use']);
  await db.transaction((tx) => releaseFromClaim(tx, claim));
  expect(await phasesOf(plain, guarded)).toEqual(['wiping', 'in-use']);
});
