import { choosesBoot } from '../../contract/schema/bmc.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { type BmcUser, bmcUsersAt, type HardwareRow, lockHardware, systemsBeside } from '../hardware/index.ts';
import { endpointOf } from './driver.ts';
import { type BmcOwner, bmcHostsOf, ownerFinder } from './identity.ts';
import type { BmcNames } from './names.ts';

type Owners = (BmcOwner | undefined)[];

const OTHER_NAMES_MAX_AGE_MS = 300_000;
const BMC_ADDRESS_LOCK = 0x626d63;

/** For each machine, the other owner of its BMC, if there is one. The given addresses override the stored ones. */
export async function findOwners(db: Queryable, names: BmcNames, machines: BmcUser[]): Promise<Owners> {
  const hosts = bmcHostsOf(machines);
  if (hosts.length === 0) return machines.map(() => undefined);
  await names.refresh(hosts, 0);
  const ids = new Set(idsOf(machines));
  const aliases = (host: string): string[] => names.aliases(host);
  const stored = await bmcUsersAt(db, hosts.flatMap(aliases));
  const others = stored.filter(({ id }) => !ids.has(id));
  await names.refresh(bmcHostsOf(others), OTHER_NAMES_MAX_AGE_MS);
  const reports = new Map(stored.map(({ id, reported }) => [id, reported]));
  const given = machines.map((machine) => ({ ...machine, reported: reports.get(machine.id) ?? null }));
  return machines.map(ownerFinder([...others, ...given], aliases));
}

/** The same for addresses that this transaction stores. Of two that race for one BMC, the second sees the first. */
export async function findOwnersForUpdate(tx: Transaction, names: BmcNames, machines: BmcUser[]): Promise<Owners> {
  if (bmcHostsOf(machines).length > 0) await tx.query('select pg_advisory_xact_lock($1)', [BMC_ADDRESS_LOCK]);
  return findOwners(tx, names, machines);
}

/** Locks the other systems behind a machine's BMC that log in as the same user. A new password is theirs too. */
export async function lockLoginSharers(tx: Transaction, { id, spec: { bmc } }: HardwareRow): Promise<HardwareRow[]> {
  if (!bmc) return [];
  const others = await systemsBeside(tx, id);
  const sharers = others.filter((other) => choosesBoot(other) && endpointOf(other.address) === endpointOf(bmc.address));
  return lockHardware(tx, idsOf(sharers));
}
