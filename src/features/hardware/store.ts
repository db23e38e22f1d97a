// Reading Hardware records. transitions.ts and observations.ts write them.

import type { Selector } from '../../contract/schema/fleet.ts';
import type { HardwareSpec, HardwareStatus } from '../../contract/schema/hardware.ts';
import { prepared, type Queryable } from '../../platform/db/database.ts';
import { Parameters } from '../../platform/db/parameters.ts';
import type { Row } from '../../platform/records/kind.ts';
import { labelCondition, meetsInventory, testsInventory } from './selection.ts';

type Status = Omit<HardwareStatus, 'phase' | 'workflow' | 'agent' | 'power'>;
/** What has been seen of a machine. */
export type Observations = Pick<Status, 'address' | 'firmware' | 'inventory'>;
/** What has been decided about it, and what workflows have done to it. */
export type Decisions = Omit<Status, keyof Observations>;
export type StoredStatus = Decisions & Observations;

export interface HardwareRow extends Row<HardwareSpec, StoredStatus> {
  /** Its power may be cut at any moment. */
  switchingOff?: boolean;
}

const columns = (observed: string): string => `id, name, labels, revision, spec, secrets, created_at, updated_at,
  status || coalesce((select ${observed} from observations where hardware_id = hardware.id), '{}') as status,
  switching_off as "switchingOff"`;
export const HARDWARE_COLUMNS = columns('observed');
// Reading 10,000 inventories takes longer than all the rest of a claim.
const WITHOUT_INVENTORY = columns("observed - 'inventory'");

const BY_ID = prepared(`select ${HARDWARE_COLUMNS} from hardware where id = any($1) order by id`);
const LOCK = prepared('select from hardware where id = any($1) order by id for no key update');
// `offset 0` holds the planner to one index probe for each MAC.
const BY_MAC = prepared(`
  select m as mac, h.* from unnest($1::text[]) as m, lateral (
    select ${WITHOUT_INVENTORY} from hardware where id = (select hardware_id from hardware_identifiers where value = m) offset 0
  ) h`);

export async function readHardware(db: Queryable, ids: string[]): Promise<HardwareRow[]> {
  return ids.length > 0 ? db.query(BY_ID, [ids]) : [];
}

/** Locks the machines until the transaction ends. Whatever locks several must do so in the order of their ids. */
export async function lockHardware(tx: Queryable, ids: string[]): Promise<HardwareRow[]> {
  await tx.query(LOCK, [ids]);
  // A statement that waited for a lock would return the observations as they were before the wait.
  return readHardware(tx, ids);
}

/** Without their inventories. */
export async function hardwareByMac(db: Queryable, macs: string[]): Promise<Map<string, HardwareRow>> {
  const rows = await db.query<HardwareRow & { mac: string }>(BY_MAC, [[...new Set(macs)]]);
  return new Map(rows.map((row) => [row.mac, row]));
}

/** By id. */
export async function hardwareNames(db: Queryable, ids: (string | null)[]): Promise<Map<string, string>> {
  const rows = await db.query<{ id: string; name: string }>('select id, name from hardware where id = any($1)', [ids]);
  return new Map(rows.map(({ id, name }) => [id, name]));
}

/** A machine must meet every field that is given. */
export interface HardwareFilter {
  ids?: string[];
  names?: string[];
  selector?: Selector;
  /** Members of one of these claims, or with null of none. */
  claimIds?: string[] | null;
  /** With a static address in this subnet, or one of the `others`. */
  staticAddress?: { cidr: string; others?: string[] };
  /** With a BMC at one of these IPv4 addresses. The empty text stands for every other kind of host. */
  bmcHosts?: string[];
  /** With one of these values at a path of the spec. The path is never a user's text. */
  spec?: { path: string[]; values: string[] };
}

/** By name; with `lock`, by id. The inventories are left out unless they are asked for or the selector tests them. */
export async function findHardware(
  db: Queryable,
  { ids, names, selector, claimIds, staticAddress, bmcHosts, spec }: HardwareFilter,
  { lock = false, inventory = testsInventory(selector) } = {},
): Promise<HardwareRow[]> {
  const sql = new Parameters();
  const { bind } = sql;
  const conditions = [
    selector !== undefined && labelCondition(selector, sql),
    ids && `id = any(${bind(ids)})`,
    names && `name = any(${bind(names)})`,
    claimIds === null ? 'claim_id is null' : claimIds && `claim_id = any(${bind(claimIds)})`,
    bmcHosts && `bmc_ipv4 = any(${bind(bmcHosts)})`,
    spec && `spec #>> '{${spec.path}}' = any(${bind(spec.values)})`,
    staticAddress &&
      `id in (select hardware_id from hardware_identifiers where case when type = 'ip'
         then value::inet <<= ${bind(staticAddress.cidr)}::inet or value = any(${bind(staticAddress.others ?? [])}) end)`,
  ].filter(Boolean);
  const rows = await db.query<HardwareRow>(
    `select ${inventory ? HARDWARE_COLUMNS : WITHOUT_INVENTORY} from hardware where ${conditions.join(' and ') || 'true'}
     order by ${lock ? 'id for no key update' : 'name'}`,
    sql.values,
  );
  return rows.filter(({ status }) => meetsInventory(selector, status.inventory ?? null));
}

/** By the claim's id. */
export async function countClaimed(db: Queryable): Promise<Map<string, number>> {
  const sql = 'select claim_id as id, count(*)::int from hardware where claim_id is not null group by 1';
  return new Map((await db.query<{ id: string; count: number }>(sql)).map(({ id, count }) => [id, count]));
}

export async function architecturesInUse(db: Queryable): Promise<string[]> {
  return (await db.query<{ arch: string }>("select distinct spec->>'arch' as arch from hardware")).map(
    ({ arch }) => arch,
  );
}

/**
 * The machines that may have a BMC at one of these hosts, by their record or by their agent's report. A retired machine
 * has given up its addresses. A discovered one can be anybody's, and can report any address.
 */
export function bmcUsersAt(
  db: Queryable,
  hosts: string[],
): Promise<{ id: string; name: string; address: string | null; reported: string | null }[]> {
  return db.query(
    `select id, name, bmc as address, case when phase <> 'discovered' then inventory_bmc end as reported
     from hardware left join observations on hardware_id = id
     where phase <> 'retired' and id in (
       select id from hardware where bmc_ipv4 = any($1) or bmc_ipv4 = ''
       union all select hardware_id from observations where inventory_bmc = any($1))
     order by name`,
    [hosts],
  );
}
