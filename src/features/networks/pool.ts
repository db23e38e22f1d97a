import type { Lease, NetworkStatus } from '../../contract/schema/network.ts';
import type { Page } from '../../contract/schema/record.ts';
import { type Span, toAddress } from '../../contract/schema/subnets.ts';
import { prepared, type Queryable } from '../../platform/db/database.ts';
import { hardwareNames } from '../hardware/index.ts';

const LOCK = prepared(`
  select extract(epoch from clock_timestamp())::float8 as now from pg_advisory_xact_lock(hashtextextended($1, 0))`);

/** A condition on a lease `l`: whether some Hardware record has its address. */
export const IS_STATIC = 'exists (select from hardware_identifiers where value = host(l.address) collate "C" offset 0)';

/** Keeps every other replica off this network's leases until the transaction ends. Gives the database's time. */
export async function lockLeases(tx: Queryable, networkId: string): Promise<number> {
  const [{ now }] = (await tx.query(LOCK, [networkId])) as [{ now: number }];
  return now;
}

/** A lease that falls outside the new pool runs to its end, so that its address is not given out again meanwhile. */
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
  const rows = await db.query<{ lease: Lease; expires_at: Date; hardware_id: string | null }>(
    `select expires_at, hardware_id, json_strip_nulls(json_build_object(
       'address', address, 'state', state, 'mac', mac,  'reserved', reserved)) as lease
     from leases where network_id = $1 and expires_at > now() and address > $2 order by address limit $3`,
    [networkId, after ?? '0.0.0.0', limit + 1],
  );
  const names = await hardwareNames(
    db,
    rows.map((row) => row.hardware_id),
  );
  const items = rows.slice(0, limit).map(({ lease, expires_at, hardware_id }) => ({
    ...lease,
    hardware: names.get(hardware_id ?? ''),
    expiresAt: expires_at.toISOString(),
  }));
  return { items, next: rows.length > limit ? items.at(-1)?.address : undefined };
}
