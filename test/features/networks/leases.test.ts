import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { applyLeaseRequests, resizePool } from '../../../src/features/networks/leases.ts';
import type { LeaseRequest } from '../../../src/features/networks/ledger.ts';
import { poolOf } from '../../../src/features/networks/rules.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { createDatabase } from '../../support/database.ts';

let db: Database;
beforeAll(async () => {
  db = new Database(await createDatabase(), createLog('silent'));
});
afterAll(() => db.close());

async function network(range: string) {
  const row = {
    id: randomUUID(),
    name: randomUUID(),
    spec: { cidr: '192.0.2.0/24', dhcp: { mode: 'managed', range } },
  };
  await db.query("insert into networks (id, name, labels, spec) values ($1, $2, '{}', $3)", [
    row.id,
    row.name,
    row.spec,
  ]);
  await db.transaction((tx) => resizePool(tx, row.id, poolOf(row.spec)));
  return row;
}

const age = (id: string, seconds: number) =>
  db.query("update leases set expires_at = expires_at - $2 * interval '1 s' where network_id = $1", [id, seconds]);

test('whatever clients ask, no address is acknowledged to one while another may still use it', async () => {
  const known = randomUUID();
  const request = fc
    .tuple(fc.constantFrom('offer', 'offer', 'bind', 'bind', 'bind', 'release', 'decline'), fc.nat(4), fc.nat(2))
    .map(
      ([verb, client, at]): LeaseRequest => ({
        ...{ verb, mac: `mac-${client}`, address: `192.0.2.1${at}` },
        hardwareId: client < 2 ? known : undefined,
      }),
    );
  const steps = fc.array(fc.tuple(fc.array(request, { maxLength: 20, size: 'max' }), fc.constantFrom(0, 40, 2000)), {
    minLength: 5,
  });
  let acknowledged = 0;
  const check = async (batches: [LeaseRequest[], number][]) => {
    const row = await network('192.0.2.10,192.0.2.12');
    const users = new Map<string, { mac: string; until: number }>();
    let now = 0;
    for (const [requests, pause] of batches) {
      const results = await applyLeaseRequests(db, row, requests, 1);
      for (const [index, { verb, mac }] of requests.entries()) {
        const { address, refusal } = results[index];
        if (refusal) continue;
        const user = users.get(address);
        if (user && user.until > now) expect(user.mac).toBe(mac);
        if (verb === 'bind') users.set(address, { mac, until: now + 3600 }) && acknowledged++;
        else if (verb !== 'offer') users.delete(address);
      }
      await age(row.id, pause);
      now += pause;
    }
  };
  await fc.assert(fc.asyncProperty(steps, check), { numRuns: 25 });
  expect(acknowledged).toBeGreaterThan(10);
});

test('transactions that race for the last addresses share none', async () => {
  const row = await network('192.0.2.10,192.0.2.39');
  const offers = (from: number) => Array.from({ length: 5 }, (_, at) => ({ verb: 'offer', mac: `mac-${from}-${at}` }));
  const results = await Promise.all(
    Array.from({ length: 10 }, (_, from) => applyLeaseRequests(db, row, offers(from), 0)),
  );
  const addresses = results.flat().flatMap(({ address }) => address ?? []);
  expect([addresses.length, new Set(addresses).size]).toEqual([30, 30]);
});

test('a reservation waits for the pool lease that has its address', async () => {
  const row = await network('192.0.2.10,192.0.2.10');
  const address = '192.0.2.10';
  const owner = { verb: 'offer', mac: 'owner', hardwareId: randomUUID(), reservation: address };
  await applyLeaseRequests(
    db,
    row,
    [
      { verb: 'offer', mac: 'guest' },
      { verb: 'bind', mac: 'guest', address },
    ],
    0,
  );
  expect(await applyLeaseRequests(db, row, [owner], 0)).toEqual([{ refusal: 'address-in-use', holder: 'guest' }]);
  await age(row.id, 3601);
  expect(await applyLeaseRequests(db, row, [owner], 0)).toEqual([{ address }]);
});
