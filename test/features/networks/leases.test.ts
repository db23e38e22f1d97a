import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { applyLeaseRequests, recordHosts, resizePool } from '../../../src/features/networks/leases.ts';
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

async function network(range: string, checkAddresses?: boolean) {
  const row = {
    id: randomUUID(),
    name: randomUUID(),
    spec: { cidr: '192.0.2.0/24', dhcp: { mode: 'managed', range, checkAddresses } },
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
  const presence = fc.option(fc.record({ answered: fc.boolean(), macs: fc.subarray(['mac-0', 'mac-3']) }), {
    nil: undefined,
  });
  const request = fc
    .tuple(
      fc.constantFrom('offer', 'offer', 'bind', 'bind', 'bind', 'release', 'decline', 'found'),
      fc.nat(4),
      fc.nat(3),
      fc.boolean(),
      presence,
    )
    .map(
      ([verb, client, at, renews, presence]): LeaseRequest => ({
        ...{ verb, mac: `mac-${client}`, address: `192.0.2.1${at}`, renews, presence },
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
      const results = await applyLeaseRequests(db, row, requests, async () => 1);
      for (const [index, { verb, mac }] of requests.entries()) {
        const { address, refusal } = results[index];
        if (refusal) continue;
        const user = users.get(address);
        if (user && user.until > now) expect(user.mac).toBe(mac);
        if (verb === 'bind') users.set(address, { mac, until: now + 3600 }) && acknowledged++;
        else if (verb === 'release' || verb === 'decline') users.delete(address);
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
  const results = await Promise.all(Array.from({ length: 10 }, (_, from) => applyLeaseRequests(db, row, offers(from))));
  const addresses = results.flat().flatMap(({ address }) => address ?? []);
  expect([addresses.length, new Set(addresses).size]).toEqual([30, 30]);
});

test('a reservation waits for the pool lease that has its address', async () => {
  const row = await network('192.0.2.10,192.0.2.10');
  const address = '192.0.2.10';
  const owner = { verb: 'offer', mac: 'owner', hardwareId: randomUUID(), reservation: address };
  await applyLeaseRequests(db, row, [
    { verb: 'offer', mac: 'guest' },
    { verb: 'bind', mac: 'guest', address },
  ]);
  expect(await applyLeaseRequests(db, row, [owner])).toEqual([{ refusal: 'address-in-use', holder: 'guest' }]);
  await age(row.id, 3601);
  expect(await applyLeaseRequests(db, row, [owner])).toEqual([{ address }]);
});

const [silent, answered] = [
  { answered: false, macs: [] },
  { answered: true, macs: [] },
];

test('naming an address takes none of those kept for known machines, unless the client is running with it', async () => {
  const row = await network('192.0.2.10,192.0.2.11');
  const ask = async (request: LeaseRequest) => (await applyLeaseRequests(db, row, [request], async () => 1))[0];
  expect(await ask({ verb: 'offer', mac: 'first', address: '192.0.2.11' })).toMatchObject({ address: '192.0.2.11' });
  const second = { mac: 'second', address: '192.0.2.10' };
  expect(await ask({ ...second, verb: 'offer' })).toEqual({ refusal: 'pool-full' });
  expect(await ask({ ...second, verb: 'bind', presence: silent })).toEqual({ refusal: 'wrong-address' });
  expect(await ask({ ...second, verb: 'bind', renews: true, presence: answered })).toEqual({ address: '192.0.2.10' });
});

test('an occupied address is tried again only when the pool has no other, and after ten minutes', async () => {
  const row = await network('192.0.2.10,192.0.2.11');
  const offer = async (mac: string) => (await applyLeaseRequests(db, row, [{ verb: 'offer', mac }]))[0];
  await recordHosts(db, row, [{ address: '192.0.2.10', macs: ['squatter'] }]);
  expect([await offer('a'), await offer('b')]).toEqual([
    { address: '192.0.2.11', unchecked: true },
    { refusal: 'pool-full' },
  ]);
  await age(row.id, 601);
  expect([await offer('b'), await offer('c')]).toMatchObject([
    { address: '192.0.2.11' },
    { address: '192.0.2.10', unchecked: true },
  ]);
});

test('a MAC that was found at several addresses gets none of them unasked, but any port of a host gets its one address', async () => {
  const row = await network('192.0.2.10,192.0.2.20');
  await recordHosts(db, row, [
    { address: '192.0.2.10', macs: ['cluster'] },
    { address: '192.0.2.200', macs: ['cluster'] },
    { address: '192.0.2.11', macs: ['port-1', 'port-2'] },
  ]);
  const offers = [{ mac: 'cluster' }, { mac: 'port-1' }, { mac: 'port-2' }];
  const results = await applyLeaseRequests(
    db,
    row,
    offers.map((each) => ({ ...each, verb: 'offer' })),
  );
  expect(results.map(({ address }) => address)).toEqual(['192.0.2.12', '192.0.2.11', '192.0.2.13']);
});

test('a host that drops pings renews a pool address that is kept for known machines', async () => {
  const row = await network('192.0.2.10,192.0.2.11');
  const renewal = (mac: string, address: string) => ({ verb: 'bind', mac, address, renews: true, presence: silent });
  expect(
    await applyLeaseRequests(db, row, [renewal('a', '192.0.2.10'), renewal('b', '192.0.2.11')], async () => 1),
  ).toEqual([{ address: '192.0.2.10' }, { address: '192.0.2.11' }]);
});

test('hosts with long leases from the server before keep their addresses when they restart weeks later', async () => {
  const row = await network('192.0.2.10,192.0.2.20');
  const found = (mac: string, last: number) => ({ address: `192.0.2.${last}`, macs: [mac] });
  await recordHosts(db, row, [found('asks', 150), found('forgets', 151), found('pooled', 15), found('moved', 152)]);
  await age(row.id, 20 * 86_400);
  await recordHosts(db, row, [found('moved', 153)]);
  const reboot = { verb: 'bind', address: '192.0.2.150', presence: silent };
  const offers = ['forgets', 'pooled', 'moved'].map((mac) => ({ verb: 'offer', mac }));
  const requests = [{ ...reboot, mac: 'stranger' }, { ...reboot, mac: 'asks' }, ...offers];
  expect((await applyLeaseRequests(db, row, requests)).map(({ address }) => address)).toEqual([
    undefined,
    ...[150, 151, 15, 153].map((last) => `192.0.2.${last}`),
  ]);
});

test('unknown MACs try occupied addresses again, and leave the free one to known machines', async () => {
  const row = await network('192.0.2.10,192.0.2.13');
  await recordHosts(
    db,
    row,
    [10, 11, 12].map((last) => ({ address: `192.0.2.${last}`, macs: ['router'] })),
  );
  await age(row.id, 601);
  const offer = async (mac: string) => (await applyLeaseRequests(db, row, [{ verb: 'offer', mac }], async () => 2))[0];
  const retried = { address: expect.stringMatching(/\.1[012]$/), unchecked: true };
  expect([await offer('a'), await offer('b'), await offer('c')]).toEqual([retried, retried, { refusal: 'pool-full' }]);
});

test('declines cannot empty a pool whose addresses are not checked, nor cost a machine its reservation', async () => {
  const row = await network('192.0.2.10,192.0.2.10', false);
  for (const client of [{ mac: 'guest' }, { mac: 'owner', hardwareId: randomUUID(), reservation: '192.0.2.200' }]) {
    const address = client.reservation ?? '192.0.2.10';
    for (const verb of ['offer', 'bind', 'decline', 'offer', 'bind'])
      expect(await applyLeaseRequests(db, row, [{ ...client, verb, address }])).toMatchObject([{ address }]);
  }
});

test('a search that ends late does not undo a release', async () => {
  const row = await network('192.0.2.10,192.0.2.10');
  const address = '192.0.2.10';
  for (const verb of ['offer', 'bind', 'release']) await applyLeaseRequests(db, row, [{ verb, mac: 'a', address }]);
  await recordHosts(db, row, [{ address, macs: ['a'] }]);
  expect(await applyLeaseRequests(db, row, [{ verb: 'offer', mac: 'b' }])).toMatchObject([{ address }]);
});

test('hosts outside the pool cannot grow the table without end', async () => {
  const row = await network('192.0.2.10,192.0.2.10');
  await recordHosts(
    db,
    row,
    Array.from({ length: 4200 }, (_, at) => ({ address: `198.18.${at >> 8}.${at & 255}`, macs: [] })),
  );
  expect(await db.query('select count(*)::int from leases where network_id = $1', [row.id])).toEqual([
    { count: 1 + 4096 },
  ]);
});
