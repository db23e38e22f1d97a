import type { Lease, NetworkStatus } from '../../contract/schema/network.ts';
import type { Page } from '../../contract/schema/record.ts';
import { type Span, sizeOf, toAddress } from '../../contract/schema/subnets.ts';
import { type Database, prepared, type Queryable, type Transaction } from '../../platform/db/database.ts';
import { hardwareNames } from '../hardware/index.ts';
import {
  DECLINE_SECONDS,
  type LeaseRequest,
  type LeaseResult,
  type LeaseRow,
  Ledger,
  OCCUPIED_SECONDS,
  OFFER_SECONDS,
  unusedRow,
} from './ledger.ts';
import { checksAddresses, leaseSeconds, poolOf } from './rules.ts';
import type { NetworkRow } from './store.ts';

/** The most free addresses that are kept from unknown clients. */
const MAX_KEPT_ADDRESSES = 256;

/** The most addresses outside the pool that hosts may keep, so that no flood can grow the table. */
const MAX_INHERITED = 4096;

const LOCK = prepared(`
  select extract(epoch from clock_timestamp())::float8 as now from pg_advisory_xact_lock(hashtextextended($1, 0))`);

/** A condition on a lease `l`: whether some Hardware record has its address. */
const IS_STATIC = 'exists (select from hardware_identifiers where value = host(l.address) collate "C" offset 0)';

/** Locks this Network's leases until the transaction ends, and returns the database's time. */
async function lockLeases(tx: Queryable, networkId: string): Promise<number> {
  const [{ now }] = (await tx.query(LOCK, [networkId])) as [{ now: number }];
  return now;
}

const COLUMNS = `host(address) as address, pooled, inherited, state, mac, found_macs as "foundMacs",
  hardware_id as "hardwareId", reserved, extract(epoch from expires_at)::float8 as expires`;

// `offset 0` forces one index probe for each key. The planner's statistics lag behind a pool that fills quickly.
const BY_MAC_OR_ADDRESS = prepared(`
  select ${COLUMNS}, ${IS_STATIC} as static from (
    select l.* from unnest($2::text[]) as m, lateral (select * from leases where mac = m and network_id = $1 offset 0) l
    union all
    select l.* from unnest($3::inet[]) as a, lateral (select * from leases where network_id = $1 and address = a offset 0) l
    union all
    select * from leases where network_id = $1 and state = 'occupied' and found_macs && $4::text[]
  ) l`);

const SPARE = prepared(`
  select ${COLUMNS}, false as static from (
    select * from leases where network_id = $1 and pooled and expires_at <= to_timestamp($2::float8 + ${OFFER_SECONDS})
    order by expires_at, address offset 0
  ) l
  where (expires_at <= to_timestamp($2) or state = 'offered' and hardware_id is null) and not ${IS_STATIC} limit $3`);

const DOUBTFUL = prepared(`
  select ${COLUMNS}, false as static from leases l
  where network_id = $1 and state = 'occupied' and pooled and not ${IS_STATIC} and expires_at > to_timestamp($2::float8)
    and expires_at <= to_timestamp($2::float8 + ${OCCUPIED_SECONDS - DECLINE_SECONDS}) order by expires_at limit $3`);

// Where a router answers for every address, each agent declines a few before it stops checking.
const DECLINED = prepared(`
  select ${COLUMNS}, false as static from leases l
  where network_id = $1 and state = 'declined' and pooled and not ${IS_STATIC} and expires_at > to_timestamp($2::float8)
    and expires_at <= to_timestamp($2::float8 + ${DECLINE_SECONDS}) order by expires_at limit $3`);

const STORE = prepared(`
  insert into leases (network_id, address, pooled, inherited, state, mac, found_macs, hardware_id, reserved, expires_at)
  select $1, address, pooled, inherited, state, mac, "foundMacs", "hardwareId", reserved, to_timestamp(expires)
  from json_to_recordset($2) as r (address inet, pooled boolean, inherited boolean, state text, mac text,
    "foundMacs" text[], "hardwareId" uuid, reserved boolean, expires float8)
  on conflict (network_id, address) do update set (inherited, state, mac, found_macs, hardware_id, reserved, expires_at) =
    (excluded.inherited, excluded.state, excluded.mac, excluded.found_macs, excluded.hardware_id, excluded.reserved,
     excluded.expires_at)`);

/** New rows for the addresses outside the pool at which hosts have answered, as far as there is room. */
async function inheritedRows(
  tx: Queryable,
  networkId: string,
  requests: LeaseRequest[],
  rows: LeaseRow[],
): Promise<LeaseRow[]> {
  const answered = new Set(requests.flatMap(({ address, presence }) => (address && presence?.answered ? address : [])));
  for (const { address } of rows) answered.delete(address);
  if (answered.size === 0) return [];
  // Old rows go only to make room: their hosts may have very long leases from the server before Ingot.
  await tx.query(
    `delete from leases where network_id = $1 and inherited and expires_at < now() - interval '7 days'
       and (select count(*) from leases where network_id = $1 and inherited) + $2 > ${MAX_INHERITED}`,
    [networkId, answered.size],
  );
  const allowed = await tx.query<{ address: string }>(
    `select host(address) as address from unnest($2::inet[]) as l (address) where not ${IS_STATIC}
     limit (select greatest(0, ${MAX_INHERITED} - count(*)) from leases where network_id = $1 and inherited)`,
    [networkId, [...answered]],
  );
  return allowed.map(({ address }) => ({ ...unusedRow(address), inherited: true }));
}

/** How many machines may still ask a pool for an address: those with neither a static address nor a lease. */
export async function machinesWithoutAddress(db: Queryable): Promise<number> {
  const rows = await db.query(
    `select hardware_id from hardware_identifiers
     except select hardware_id from hardware_identifiers where type = 'ip'
     except select hardware_id from leases where expires_at > now() limit ${MAX_KEPT_ADDRESSES}`,
  );
  return rows.length;
}

/**
 * Handles a batch of requests in one transaction, so that a burst shares one commit. No result is returned before it is
 * durable. Up to half the pool is kept from unknown clients, for the machines that have no address. Counting those
 * reads the whole fleet, so `countWaiting` is called only when the pool is nearly empty.
 */
export function applyLeaseRequests(
  db: Database,
  { id, spec }: NetworkRow,
  requests: LeaseRequest[],
  countWaiting?: (tx: Queryable) => Promise<number>,
): Promise<LeaseResult[]> {
  const pool = poolOf(spec);
  const mayKeep = pool && countWaiting ? Math.min(MAX_KEPT_ADDRESSES, Math.floor(sizeOf(pool) / 2)) : 0;
  const macs = requests.map(({ mac }) => mac);
  const addresses = requests.flatMap(({ reservation, address }) => reservation ?? address ?? []);
  const offered = requests.flatMap(({ verb, reservation, mac }) => (verb === 'offer' && !reservation ? mac : []));
  const takesFromPool = offered.length > 0 || requests.some(({ verb, presence }) => verb === 'bind' && presence);
  return db.transaction(async (tx) => {
    const now = await lockLeases(tx, id);
    const rows = await tx.query<LeaseRow>(BY_MAC_OR_ADDRESS, [id, macs, addresses, offered]);
    rows.push(...(await inheritedRows(tx, id, requests, rows)));
    // More rows than there are offers, because other requests in the batch may reclaim their own expired rows.
    const spare = takesFromPool ? await tx.query<LeaseRow>(SPARE, [id, now, requests.length + mayKeep]) : [];
    const free = spare.filter(({ expires }) => expires <= now).length;
    const isScarce = takesFromPool && free < requests.length + mayKeep;
    const keep = isScarce && countWaiting ? Math.min(mayKeep, await countWaiting(tx)) : 0;
    const wanted = offered.length + keep;
    const isShort = offered.length > 0 && free < wanted;
    const lastResort = checksAddresses(spec) ? DOUBTFUL : DECLINED;
    const doubtful = isShort ? await tx.query<LeaseRow>(lastResort, [id, now, wanted]) : [];
    const ledger = new Ledger({ now, leaseSeconds: leaseSeconds(spec), rows, spare, doubtful, keep });
    const results = requests.map((request) => ledger.apply(request));
    if (ledger.changed.size > 0) await tx.query(STORE, [id, JSON.stringify([...ledger.changed])]);
    return results;
  });
}

/** Sets aside the addresses at which hosts have answered, unless they are leased or in a Hardware record. */
export async function recordHosts(
  db: Database,
  network: NetworkRow,
  hosts: { address: string; macs: string[] }[],
): Promise<void> {
  const requests = hosts.map(
    ({ address, macs }): LeaseRequest => ({ verb: 'found', mac: '', address, presence: { answered: true, macs } }),
  );
  await applyLeaseRequests(db, network, requests);
}

/** Frees the occupied addresses, or one of them. Returns how many there were. */
export async function forgetHosts(tx: Queryable, networkId: string, address?: string): Promise<number> {
  await lockLeases(tx, networkId);
  const found = `network_id = $1 and state = 'occupied' and address = coalesce($2, address)`;
  const rows = await tx.query(
    `with outside as (delete from leases where ${found} and not pooled returning address),
       inside as (update leases set state = 'free', found_macs = null, expires_at = least(expires_at, now())
         where ${found} and pooled returning address)
     select from outside union all select from inside`,
    [networkId, address],
  );
  return rows.length;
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
  await tx.query(
    `delete from leases where network_id = $1 and not ${inside} and not inherited and expires_at < now()`,
    values,
  );
  await tx.query(
    `update leases set pooled = not pooled, inherited = pooled and state = 'occupied'
     where network_id = $1 and pooled <> ${inside}`,
    values,
  );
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

/** Why an address that has no lease is not handed out. */
function reasonFor({ state, inherited }: Lease, foundMacs: string[]): string | undefined {
  if (state === 'declined') return 'a client found another host using it';
  if (state !== 'occupied') return undefined;
  const host = foundMacs.length > 0 ? `the host ${foundMacs.join(' or ')} uses it` : 'a host answers pings to it';
  return `${host}, with no lease from Ingot${inherited ? '' : '. If its address is static, take it out of dhcp.range'}`;
}

/** The leases that have not ended, by address. */
export async function listLeases(
  db: Queryable,
  networkId: string,
  limit: number,
  after?: string,
): Promise<Page<Lease>> {
  const rows = await db.query<{ lease: Lease; expiresAt: Date; hardwareId: string | null; foundMacs: string[] | null }>(
    `select expires_at as "expiresAt", hardware_id as "hardwareId", found_macs as "foundMacs",
       json_strip_nulls(json_build_object('address', address, 'state', state, 'mac', coalesce(mac, found_macs[1]),
         'reserved', reserved, 'inherited', nullif(inherited, false))) as lease
     from leases where network_id = $1 and expires_at > now() and address > $2 order by address limit $3`,
    [networkId, after ?? '0.0.0.0', limit + 1],
  );
  const ids = rows.map(({ hardwareId }) => hardwareId);
  const names = await hardwareNames(db, ids);
  const items = rows.slice(0, limit).map(({ lease, expiresAt, hardwareId, foundMacs }) => ({
    ...lease,
    reason: reasonFor(lease, foundMacs ?? []),
    hardware: names.get(hardwareId ?? ''),
    expiresAt: expiresAt.toISOString(),
  }));
  return { items, next: rows.length > limit ? items.at(-1)?.address : undefined };
}
