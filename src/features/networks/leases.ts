import { sizeOf } from '../../contract/schema/subnets.ts';
import { type Database, prepared, type Queryable, type Transaction } from '../../platform/db/database.ts';
import { type LeaseRequest, type LeaseResult, type LeaseRow, Ledger, OFFER_SECONDS } from './ledger.ts';
import { IS_STATIC, lockLeases } from './pool.ts';
import { leaseSeconds, poolOf } from './rules.ts';
import type { NetworkRow } from './store.ts';

const MAX_KEPT = 256;

const COLUMNS = `host(address) as address, pooled, state, mac, hardware_id as "hardwareId", reserved,
  extract(epoch from expires_at)::float8 as expires`;

// `offset 0` holds the planner to one index probe for each key. A pool is filled faster than its statistics follow.
const NAMED = prepared(`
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

/** How many machines may yet ask a pool for an address: those with neither a static one nor a lease. */
export async function machinesWithoutAddress(db: Database): Promise<number> {
  const rows = await db.query(
    `select hardware_id from hardware_identifiers
     except select hardware_id from hardware_identifiers where type = 'ip'
     except select hardware_id from leases where expires_at > now() limit ${MAX_KEPT}`,
  );
  return rows.length;
}

/**
 * Settles a batch of requests in one transaction, so that a burst shares one commit. No result is returned before it
 * is durable. Up to half the pool is kept from unknown clients, for the `waiting` machines that have no address.
 */
export function settleLeases(
  db: Database,
  { id, spec }: NetworkRow,
  requests: LeaseRequest[],
  waiting: number,
): Promise<LeaseResult[]> {
  const pool = poolOf(spec);
  const keep = pool ? Math.min(waiting, Math.floor(sizeOf(pool) / 2)) : 0;
  const macs = requests.map(({ mac }) => mac);
  const addresses = requests.flatMap(({ address, reservation }) => reservation ?? address ?? []);
  const wanted = requests.filter(({ verb, reservation }) => verb === 'offer' && !reservation).length;
  return db.transaction(async (tx) => {
    const now = await lockLeases(tx, id);
    const rows = await tx.query<LeaseRow>(NAMED, [id, macs, addresses]);
    // Other requests of the batch may take back spare rows that were theirs.
    const spare = wanted > 0 ? await tx.query<LeaseRow>(SPARE, [id, now, requests.length + keep]) : [];
    const ledger = new Ledger({ now, leaseSeconds: leaseSeconds(spec), rows, spare, keep });
    const results = requests.map((request) => ledger.settle(request));
    if (ledger.changed.size > 0) await tx.query(STORE, [id, JSON.stringify([...ledger.changed])]);
    return results;
  });
}

/** Ends the machine's leases now, and not when they would have run out. */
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
