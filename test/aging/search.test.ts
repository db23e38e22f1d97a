import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { idsOf } from '../../src/contract/schema/collections.ts';
import { inventoryTest, measure, passes } from '../../src/contract/schema/inventory.ts';
import { policies } from '../../src/contract/schema/placement-group.ts';
import { warmFirst } from '../../src/features/claims/bind.ts';
import { place } from '../../src/features/claims/placement.ts';
import { searchFor } from '../../src/features/claims/search.ts';
import { freeMachines } from '../../src/features/hardware/index.ts';
import { Database } from '../../src/platform/db/database.ts';
import { createLog } from '../../src/platform/system/log.ts';
import { disk, inventory } from '../features/lifecycle/support.ts';
import { createDatabase } from '../support/database.ts';

const MACHINES = 150;

const FILL = `
  insert into hardware (id, name, spec, labels, status)
  select md5(n::text)::uuid, lpad(n::text, 3, '0'), '{}',
    jsonb_strip_nulls(jsonb_build_object('rack', case when n % 11 > 0 then (n / 10)::text end, 'role', (n % 3)::text)),
    jsonb_build_object('standing', 'accepted', 'wipe', jsonb_build_object('result', case when n % 4 = 1 then 'quick' else 'full' end))
  from generate_series(0, ${MACHINES - 1}) n;
  insert into observations (hardware_id, observed)
  select id, jsonb_build_object('inventory', jsonb_build_object('cpuThreads', name::int % 7)) from hardware`;

const rack = fc.nat(15).map(String);
const selector = fc.oneof(
  rack.map((value) => ({ rack: value })),
  fc.constantFrom({ role: '0' }, { role: '1' }, 'role in (0,2)', 'role!=1', '!rack'),
  fc.nat(7).map((value) => ({ match: [{ field: 'inventory.cpuThreads', op: 'gte', value: String(value) }] })),
);
const claim = fc.record({
  count: fc.integer({ min: 1, max: 8 }),
  selector: fc.option(selector, { nil: undefined, freq: 2 }),
  prefer: fc.array(fc.record({ selector, weight: fc.integer({ min: 1, max: 3 }) }), { maxLength: 3 }),
  policy: fc.option(fc.constantFrom(...policies), { nil: undefined, freq: 2 }),
  maxPerDomain: fc.integer({ min: 1, max: 3 }),
  occupied: fc.array(rack, { maxLength: 4 }),
  warmth: fc.array(fc.tuple(fc.nat(MACHINES - 1), fc.boolean()), { maxLength: 10 }),
});

it('a claim that stops reading early takes the machines that it would take after reading all', async () => {
  const db = new Database(await createDatabase(), createLog('silent'));
  onTestFinished(() => db.close());
  await db.query(FILL);
  const ids = idsOf(await db.query('select id from hardware order by name'));
  let stoppedEarly = 0;
  const property = fc.asyncProperty(claim, async ({ count, policy, maxPerDomain, occupied, warmth, ...wishes }) => {
    const group = policy && { policy, topologyKey: 'rack', maxPerDomain };
    const occupancy = new Map(occupied.map((domain) => [domain, 1]));
    const warm = new Map(warmth.map(([at, isReady]) => [ids[at], isReady]));
    const choose = (free) => place(warmFirst(free, warm), count, group, occupancy);
    const all = await freeMachines(db, wishes, false, 'rack');
    const some = await freeMachines(db, wishes, false, 'rack', searchFor(count, choose, group, occupancy, warm));
    expect(choose(some)).toEqual(choose(all));
    stoppedEarly += Number(some.length < all.length);
  });
  await fc.assert(property, { numRuns: 200 });
  expect(stoppedEarly).toBeGreaterThan(20);
});

/** Copies of `value`, each with one of its leaves changed. */
function variants(value) {
  if (typeof value !== 'object') return [typeof value === 'boolean' ? !value : value + value];
  return Object.entries(value).flatMap(([key, item]) =>
    variants(item).map((changed) => Object.assign(structuredClone(value), { [key]: changed })),
  );
}

it('an inventory test finds each machine that passes it, however little sets that machine apart', async () => {
  const db = new Database(await createDatabase(), createLog('silent'));
  onTestFinished(() => db.close());
  const nic = { name: 'eth0', mac: 'a', speed: 1000, switch: 'sw' };
  const system = { vendor: 'v', product: 'p', serial: 's' };
  const base = inventory({ cpuCores: 1, system, disks: [disk('/dev/sda', 'S')], nics: [nic] });
  const inventories = [
    base,
    ...variants(base),
    { ...base, nics: [nic, { name: 'eth1' }] },
    { ...base, tpm: { key: 'k' } },
  ];
  await db.query(
    `with added as (
       insert into hardware (id, name, spec, status)
       select md5(n::text)::uuid, lpad(n::text, 3, '0'), '{}', '{"standing": "accepted"}' from generate_series(1, jsonb_array_length($1)) n)
     insert into observations (hardware_id, observed)
     select md5(n::text)::uuid, jsonb_build_object('inventory', value) from jsonb_array_elements($1) with ordinality i (value, n)`,
    [JSON.stringify(inventories)],
  );
  for (const field of inventoryTest.shape.field.options) {
    const measured = inventories.map((each) => String([measure(each, field)].flat()[0]));
    expect(new Set(measured).size, field).toBeGreaterThan(1);
    for (const value of new Set(measured)) {
      const test = { field, op: 'eq', value };
      const found = await freeMachines(db, { selector: { match: [test] } }, false);
      expect(found, `${field}=${value}`).toHaveLength(inventories.filter((each) => passes(each, test)).length);
    }
  }
});
