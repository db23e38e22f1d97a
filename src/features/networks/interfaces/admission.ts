import { networkInterfaces } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { exclusiveBmcAddress } from '../../../contract/schema/bmc.ts';
import { asStored } from '../../../contract/schema/collections.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { identifiersOf } from '../../../contract/schema/interfaces.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { fieldName } from '../../../contract/schema/validate.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { findHardware, type HardwareRow, hardwareNames } from '../../hardware/index.ts';
import { STALE } from '../reports.ts';
import { completeInterfaces } from './complete.ts';
import { interfaceProblems, newProblems, type SiteNetwork } from './problems.ts';
import { inNetwork, type Wiring } from './tagging.ts';

/** Exclusive for a change to a Network and shared for changes to addresses, so that each sees the other. */
export const NETWORKS_LOCK = "hashtext('ingot networks')";

const MAX_NAMED_MACHINES = 20;

interface InterfaceChange {
  id: string;
  /** Absent for a new machine. */
  before?: Wiring;
  after: Wiring;
}

interface Verdict {
  problems: Problem[];
  warnings: Problem[];
}

interface BoundLease {
  address: string;
  network: string;
  mac: string;
  hardwareId: string | null;
  hardware?: string;
  reserved: boolean;
  until: Date;
}

/** A host that answered to an address with no lease. Behind a router, it has no known MACs. */
interface FoundHost {
  address: string;
  network: string;
  macs: string[];
}

/** A Network that was applied a moment ago has no report yet, so this host's own addresses count too. */
function withOwnAddresses(network: SiteNetwork): SiteNetwork {
  const { spec, servers = [] } = network;
  const own = (spec.interface && networkInterfaces()[spec.interface]) || [];
  const addresses = own.map(({ address }) => address).filter((address) => inNetwork(spec, address));
  return { ...network, servers: [...servers, ...addresses] };
}

async function siteNetworks(db: Queryable): Promise<SiteNetwork[]> {
  const rows = await db.query<SiteNetwork>(
    `select name, spec, array(
       select address from network_reports where network_id = id and address is not null and at >= ${STALE}) as servers
     from networks order by name`,
  );
  return rows.map(withOwnAddresses);
}

function addedAddresses({ before, after }: InterfaceChange): ReturnType<typeof identifiersOf> {
  const had = identifiersOf(before?.interfaces ?? []).map(({ value }) => value);
  return identifiersOf(after.interfaces).filter(({ type, value }) => type === 'ip' && !had.includes(value));
}

async function boundLeases(tx: Queryable, addresses: string[]): Promise<Map<string, BoundLease>> {
  if (addresses.length === 0) return new Map();
  const rows = await tx.query<BoundLease>(
    `select a as address, n.name as network, l.mac, l.hardware_id as "hardwareId", l.reserved, l.expires_at as until
     from unnest($1::text[]) as a join networks n on a::inet <<= (n.spec->>'cidr')::inet
       join leases l on l.network_id = n.id and l.address = a::inet
     where l.state = 'bound' and l.expires_at > now() and l.mac is not null`,
    [addresses],
  );
  const ids = rows.map(({ hardwareId }) => hardwareId);
  const names = await hardwareNames(tx, ids);
  return new Map(rows.map((lease) => [lease.address, { ...lease, hardware: names.get(lease.hardwareId ?? '') }]));
}

async function foundHosts(tx: Queryable, addresses: string[]): Promise<Map<string, FoundHost>> {
  if (addresses.length === 0) return new Map();
  const rows = await tx.query<FoundHost>(
    `select a as address, n.name as network, coalesce(l.found_macs, '{}') as macs
     from unnest($1::text[]) as a join networks n on a::inet <<= (n.spec->>'cidr')::inet
       join leases l on l.network_id = n.id and l.address = a::inet
     where l.state = 'occupied' and l.expires_at > now()`,
    [addresses],
  );
  return new Map(rows.map((host) => [host.address, host]));
}

/** By address: the machine whose BMC has it. A webhook, or a URL with a port (a simulator), does not count. */
async function bmcHolders(tx: Queryable, addresses: string[]): Promise<Map<string, string>> {
  if (addresses.length === 0) return new Map();
  const rows = await findHardware(tx, { bmcHosts: addresses });
  const hostOf = ({ address = '' } = {}): string =>
    (!/:\d+(\/|$)/.test(address) && exclusiveBmcAddress(address)?.host) || '';
  return new Map(rows.map(({ name, spec }) => [hostOf(spec.bmc), name]));
}

/** Whether the addresses that a change adds are in use by a lease, by a host with none, or by a BMC. */
function checkAddressesFree(
  change: InterfaceChange,
  leases: Map<string, BoundLease>,
  hosts: Map<string, FoundHost>,
  bmcs: Map<string, string>,
): Verdict {
  const { problems, warnings }: Verdict = { problems: [], warnings: [] };
  const ownMacs = change.after.interfaces.flatMap(({ mac }) => mac ?? []);
  for (const { value, path } of addedAddresses(change)) {
    const field = fieldName(['spec', 'interfaces', ...path]);
    const lease = leases.get(value);
    if (lease && lease.hardwareId !== change.id && !ownMacs.includes(lease.mac)) {
      const holder = lease.hardware ? `${lease.mac} (${lease.hardware})` : lease.mac;
      const message = `${value} is leased to ${holder} until ${lease.until.toISOString().replace(/\.\d+/, '')}`;
      const hint = `Give an address outside the DHCP range, or a free one: ingot network leases ${lease.network}`;
      // An operator took a reserved address out of its record on purpose, as when two machines swap theirs.
      if (lease.reserved) warnings.push({ field, message, hint: 'It may be in use until then' });
      else problems.push({ field, message, hint });
    }
    const host = hosts.get(value);
    if (host && (host.macs.length === 0 || ownMacs.length === 0)) {
      const hint = 'Unless that is this machine, give the machine another address';
      warnings.push({ field, message: `${value} is in use by a host with no lease`, hint });
    } else if (host && !host.macs.some((mac) => ownMacs.includes(mac))) {
      const forget = `ingot network forget ${host.network} ${value}`;
      const hint = `Give another address. If that host is this machine, or has left, first run: ${forget}`;
      problems.push({ field, message: `${value} is in use by the host ${host.macs.join(' or ')}`, hint });
    }
    if (bmcs.has(value)) {
      const message = `${value} is the address of the BMC of ${bmcs.get(value)}`;
      problems.push({ field, message, hint: 'Give the machine another address' });
    }
  }
  return { problems, warnings };
}

const wiringOf = ({ interfaces, netboot }: Wiring): unknown => asStored([interfaces, netboot?.vlan]);

/** The problems and warnings of each change to a machine's interfaces, in a few queries for any number of machines. */
export async function checkInterfaceChanges(tx: Queryable, changes: InterfaceChange[]): Promise<Verdict[]> {
  const effective = new Set(
    changes.filter(({ before, after }) => !before || !isDeepStrictEqual(wiringOf(before), wiringOf(after))),
  );
  if (effective.size === 0) return changes.map(() => ({ problems: [], warnings: [] }));
  await tx.query(`select pg_advisory_xact_lock_shared(${NETWORKS_LOCK})`);
  const networks = await siteNetworks(tx);
  const added = [...effective].flatMap(addedAddresses).map(({ value }) => value);
  const leases = await boundLeases(tx, added);
  const hosts = await foundHosts(tx, added);
  const bmcs = await bmcHolders(tx, added);
  return changes.map((change) => {
    if (!effective.has(change)) return { problems: [], warnings: [] };
    const { before, after } = change;
    const own = newProblems(before ? interfaceProblems(before, networks) : [], interfaceProblems(after, networks));
    const { problems, warnings } = checkAddressesFree(change, leases, hosts, bmcs);
    return { problems: [...own, ...problems], warnings };
  });
}

/** The problems that a new or changed Network would cause in the machines' records. */
export async function conflictingMachines(
  tx: Queryable,
  name: string,
  before: NetworkSpec | undefined,
  after: NetworkSpec,
): Promise<Problem[]> {
  const others = [after.address ?? [], after.relays ?? []].flat();
  const machines = await findHardware(tx, { staticAddress: { cidr: after.cidr, others } });
  const [old, now] = [before, after].map((spec) => (spec ? [withOwnAddresses({ name, spec })] : []));
  const problems = machines.flatMap((machine) =>
    newProblems(interfaceProblems(machine.spec, old ?? []), interfaceProblems(machine.spec, now ?? [])).map(
      ({ message }): Problem => ({
        field: 'spec',
        message: `does not fit the machine ${machine.name}: ${message}`,
        hint: `Correct it here, or first change the interfaces of ${machine.name}`,
      }),
    ),
  );
  const more = problems.splice(MAX_NAMED_MACHINES).length;
  return more > 0 ? [...problems, { field: 'spec', message: `has ${more} more such problems` }] : problems;
}

/** The machines whose completed interfaces change with this Network. With no `after`, the Network is being deleted. */
export async function machinesAffected(
  db: Queryable,
  before: NetworkSpec,
  after?: NetworkSpec,
): Promise<HardwareRow[]> {
  const machines = await findHardware(db, { staticAddress: { cidr: before.cidr } });
  const [old, now] = [[{ spec: before }], after ? [{ spec: after }] : []];
  return machines.filter(
    ({ spec }) => !isDeepStrictEqual(completeInterfaces(spec, old), completeInterfaces(spec, now)),
  );
}
