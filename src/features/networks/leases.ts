import type { Lease, NetworkStatus } from '../../contract/schema/network.ts';
import type { Page } from '../../contract/schema/record.ts';
import { type Span, sizeOf, toAddress } from '../../contract/schema/subnets.ts';
import { type Database, prepared, type Queryable, type Transaction } from '../../platform/db/database.ts';
import { hardwareNames } from '../hardware/index.ts';
import { type LeaseRequest, type LeaseResult, type LeaseRow, Ledger, OFFER_SECONDS } from './ledger.ts';
import { leaseSeconds, poolOf } from './rules.ts';
import type { NetworkRow } from './store.ts';

/** The most free addresses that are kept from unknown clients. */
const MAX_KEPT_ADDRESSES = 256;

const LOCK = prepared(`
  select extract(epoch from clock_timestamp())::float8 as now from pg_advisory_xact_lock(hashtextextended($1, 0))`);

/** A condition on a lease `l`: whether some Hardware record has its address. */
const IS_STATIC = 'exists (select from hardware_identifiers where value = host(l.address) collate "C" offset 0)';

/** Locks this Network's leases until the transaction ends, and returns the database's time. */
async function lockLeases(tx: Queryable, networkId: string): Promise<number> {
  const [{ now }] = (await tx.query(LOCK, [networkId])) as [{ now: number }];
  return now;
}

const COLUMNS = `host(address) as address, pooled, state, mac, hardware_id as "hardwareId", reserved,
  extract(epoch from expires_at)::float8 as expires`;

// `offset 0` forces one index probe for each key. The planner's statistics lag behind a pool that fills quickly.
const BY_MAC_OR_ADDRESS = prepared(`
  select ${COLUMNS}, ${IS_STATIC} as static from (
    select l.* from unnest($2::text[]) as m, lateral (select * from leases where mac = m and network_id = $1 offset 0) l
    union all
    select l.* from unnest($3::inet[]) as a, lateral (select * from leases where network_id = $1 and address = a offset 0) l
  ) l`);

const SPARE = prepared(`
  select ${COLUMNS}, false as static from (
    select * from leases where network_id = $1 and pooled and expires_at <= to_timestamp($2::float8 + ${OFFER_SECONDS})
    order by expires_at, address offset 0
  ) l
  where (expires_at <= to_timestamp($2) or state = 'offered' and hardware_id is null) and not ${IS_STATIC} limit $3`);

const STORE = prepared(`
  insert into leases (network_id, address, pooled, state, mac, hardware_id, reserved, expires_at)
  select $1, address, pooled, state, mac, "hardwareId", reserved, to_timestamp(expires) from json_to_recordset($2)
    as r (address inet, pooled boolean, state text, mac text, "hardwareId" uuid, reserved boolean, expires float8)
  on conflict (network_id, address) do update set (state, mac, hardware_id, reserved, expires_at) =
    (excluded.state, excluded.mac, excluded.hardware_id, excluded.reserved, excluded.expires_at)`);

/** How many machines may still ask a pool for an address: those with neither a static address nor a lease. */
export async function machinesWithoutAddress(db: Database): Promise<number> {
  const rows = await db.query(
    `select hardware_id from hardware_identifiers
     except select hardware_id from hardware_identifiers where type = 'ip'
     except select hardware_id from leases where expires_at > now() limit ${MAX_KEPT_ADDRESSES}`,
  );
  return rows.length;
}

/**
 * Handles a batch of requests in one transaction, so that a burst shares one commit. No result is returned before it is
 * durable. Up to half the pool is kept from unknown clients, for the `waiting` machines that have no address.
 */
export function applyLeaseRequests(
  db: Database,
  { id, spec }: NetworkRow,
  requests: LeaseRequest[],
  waiting: number,
): Promise<LeaseResult[]> {
  const pool = poolOf(spec);
  const keep = pool ? Math.min(waiting, Math.floor(sizeOf(pool) / 2)) : 0;
  const macs = requests.map(({ mac }) => mac);
  const reservations = requests.flatMap(({ reservation }) => reservation ?? []);
  const wanted = requests.filter(({ verb, reservation }) => verb === 'offer' && !reservation).length;
  return db.transaction(async (tx) => {
    const now = await lockLeases(tx, id);
    const rows = await tx.query<LeaseRow>(BY_MAC_OR_ADDRESS, [id, macs, reservations]);
    // More rows than `wanted`, because other requests in the batch may reclaim their own expired rows.
    const spare = wanted > 0 ? await tx.query<LeaseRow>(SPARE, [id, now, requests.length + keep]) : [];
    const ledger = new Ledger({ now, leaseSeconds: leaseSeconds(spec), rows, spare, keep });
    const results = requests.map((request) => ledger.apply(request));
    if (ledger.changed.size > 0) await tx.query(STORE, [id, JSON.stringify([...ledger.changed])]);
    return results;
  });
}

/** Ends the machine's leases now. */
export async function freeLeases(tx: Transaction, hardwareId: string): Promise<void> {
  await tx.query(
    `update leases set state = 'free', hardware_id = null, reserved = false, expires_at = least(expires_at, now())
     where hardware_id = $1`,
    [hardwareId],
  );
}

/** The id of the machine that has this address, by its record or by a lease that has not ended. */
export async function machineAt(db: Queryable, address: string): Promise<string | undefined> {
  const [row] = await db.query<{ hardware_id: string }>(
    `select hardware_id from hardware_identifiers where value = $1 and type = 'ip'
     union all
     select i.hardware_id from networks n join leases l on l.network_id = n.id and l.address = $2::inet
       join hardware_identifiers i on i.value = l.mac where l.state = 'bound' and l.expires_at > now()
     limit 1`,
    [address, address],
  );
  return row?.hardware_id;
}

/** A lease outside the new pool is kept until it expires, so that its address is not given out again before then. */
export async function resizePool(tx: Queryable, networkId: string, pool: Span | undefined): Promise<void> {
  await lockLeases(tx, networkId);
  const [first, last] = pool ? [toAddress(pool.first), toAddress(pool.last)] : [];
  const inside = 'coalesce(address between $2 and $3, false)';
  const values = [networkId, first, last];
  await tx.query(`delete from leases where network_id = $1 and not ${inside} and expires_at < now()`, values);
  await tx.query(`update leases set pooled = not pooled where network_id = $1 and pooled <> ${inside}`, values);
  await tx.query(
    `insert into leases (network_id, address, pooled)
     select $1, $2::inet + n, true from generate_series(0, $3::inet - $2::inet) as n on conflict do nothing`,
    values,
  );
}

export async function poolUse(db: Queryable, networkId: string): Promise<NetworkStatus['pool']> {
  const [{ size, used }] = (await db.query(
    `select count(*)::int as size, count(*) filter (where expires_at > now() or value is not null)::int as used
     from leases left join hardware_identifiers on value = host(address) where network_id = $1 and pooled`,
    [networkId],
  )) as [{ size: number; used: number }];
  return { size, used, free: size - used };
}

/** The leases that have not ended, by address. */
export async function listLeases(
  db: Queryable,
  networkId: string,
  limit: number,
  after?: string,
): Promise<Page<Lease>> {
  const rows = await db.query<{ lease: Lease; expiresAt: Date; hardwareId: string | null }>(
    `select expires_at as "expiresAt", hardware_id as "hardwareId",
       json_strip_nulls(json_build_object('address', address, 'state', state, 'mac', mac, 'reserved', reserved)) as lease
     from leases where network_id = $1 and expires_at > now() and address > $2 order by address limit $3`,
    [networkId, after ?? '0.0.0.0', limit + 1],
  );
  const ids = rows.map(({ hardwareId }) => hardwareId);
  const names = await hardwareNames(db, ids);
  const items = rows.slice(0, limit).map(({ lease, expiresAt, hardwareId }) => ({
    ...lease,
    hardware: names.get(hardwareId ?? ''),
    expiresAt: expiresAt.toISOString(),
  }));
  return { items, next: rows.length > limit ? items.at(-1)?.address : undefined };
}
