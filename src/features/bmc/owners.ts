import { type BmcSpec, choosesBoot, parseBmcAddress } from '../../contract/schema/bmc.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { bmcUsersAt, findHardware, type HardwareRow, lockHardware } from '../hardware/index.ts';
import { endpointOf } from './driver.ts';
import { type BmcOwner, type BmcUser, bmcHostsOf, ownerFinder } from './identity.ts';
import type { BmcNames } from './names.ts';

const OTHER_NAMES_MAX_AGE_MS = 300_000;
const CLAIM_LOCK = 0x626d63;

/** For each machine, another to which its BMC belongs. The given addresses count in place of the stored ones. */
export async function findOwners(
  db: Queryable,
  names: BmcNames,
  machines: BmcUser[],
): Promise<(BmcOwner | undefined)[]> {
  const hosts = bmcHostsOf(machines);
  if (hosts.length === 0) return machines.map(() => undefined);
  await names.refresh(hosts, 0);
  const ids = new Set(machines.map(({ id }) => id));
  const stored = await bmcUsersAt(
    db,
    hosts.flatMap((host) => names.aliases(host)),
  );
  const others = stored.filter(({ id }) => !ids.has(id));
  await names.refresh(bmcHostsOf(others), OTHER_NAMES_MAX_AGE_MS);
  const reports = new Map(stored.map(({ id, reported }) => [id, reported]));
  const given = machines.map((machine) => ({ ...machine, reported: reports.get(machine.id) ?? null }));
  return machines.map(ownerFinder([...others, ...given], (host) => names.aliases(host)));
}

/** The same for addresses that this transaction stores. Of two that race for one BMC, the second sees the first. */
export async function findOwnersForUpdate(
  tx: Transaction,
  names: BmcNames,
  machines: BmcUser[],
): Promise<(BmcOwner | undefined)[]> {
  if (bmcHostsOf(machines).length > 0) await tx.query('select pg_advisory_xact_lock($1)', [CLAIM_LOCK]);
  return findOwners(tx, names, machines);
}

/** Locks the other systems behind a machine's BMC that log in as the same user. A new password is theirs too. */
export async function lockLoginSharers(tx: Transaction, { id, spec: { bmc } }: HardwareRow): Promise<HardwareRow[]> {
  if (!bmc?.username) return [];
  const sharesLogin = ({ address = '', username }: Partial<BmcSpec> = {}): boolean =>
    username === bmc.username &&
    /\/Systems\//i.test(address) &&
    choosesBoot({ address }) &&
    endpointOf(address) === endpointOf(bmc.address);
  const others = await findHardware(tx, { bmcHosts: [parseBmcAddress(bmc.address)?.host ?? '', ''] });
  return lockHardware(
    tx,
    others.filter((other) => other.id !== id && sharesLogin(other.spec.bmc)).map((other) => other.id),
  );
}
