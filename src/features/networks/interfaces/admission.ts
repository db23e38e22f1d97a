import { networkInterfaces } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { Problem } from '../../../contract/schema/errors.ts';
import { identifiersOf } from '../../../contract/schema/interfaces.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { asStored } from '../../../contract/schema/stored.ts';
import { fieldName } from '../../../contract/schema/validate.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { findHardware, type HardwareRow, hardwareNames } from '../../hardware/index.ts';
import { STALE } from '../reports.ts';
import type { Wiring } from './complete.ts';
import { interfaceProblems, newProblems, type SiteNetwork } from './problems.ts';
import { holds } from './tagging.ts';

/** Held alone by a change to a Network, and shared by changes to addresses, so that each sees the other. */
export const NETWORKS_LOCK = "hashtext('ingot networks')";

const MAX_NAMED_MACHINES = 20;

export interface InterfaceChange {
  id: string;
  /** Absent for a new machine. */
  before?: Wiring;
  after: Wiring;
}

export interface Verdict {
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

/** A Network that was applied a moment ago has no report yet, so this host's own addresses count too. */
function withOwnAddresses(network: SiteNetwork): SiteNetwork {
  const { spec, servers = [] } = network;
  const own = (spec.interface && networkInterfaces()[spec.interface]) || [];
  const addresses = own.map(({ address }) => address).filter((address) => holds(spec, address));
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
  const names = await hardwareNames(
    tx,
    rows.map(({ hardwareId }) => hardwareId),
  );
  return new Map(rows.map((lease) => [lease.address, { ...lease, hardware: names.get(lease.hardwareId ?? '') }]));
}

function leaseVerdict(change: InterfaceChange, leases: Map<string, BoundLease>): Verdict {
  const verdict: Verdict = { problems: [], warnings: [] };
  for (const { value, path } of addedAddresses(change)) {
    const lease = leases.get(value);
    if (!lease || lease.hardwareId === change.id || change.after.interfaces.some(({ mac }) => mac === lease.mac))
      continue;
    const field = fieldName(['spec', 'interfaces', ...path]);
    const holder = lease.hardware ? `${lease.mac} (${lease.hardware})` : lease.mac;
    const message = `${value} is leased to ${holder} until ${lease.until.toISOString().replace(/\.\d+/, '')}`;
    // An operator took a reserved address out of its record on purpose, as when two machines swap theirs.
    if (lease.reserved) verdict.warnings.push({ field, message, hint: 'It may be in use until then' });
    else
      verdict.problems.push({
        field,
        message,
        hint: `Give an address outside the DHCP range, or a free one: ingot network leases ${lease.network}`,
      });
  }
  return verdict;
}

/** By address: the machine whose BMC has it. A webhook's host, and a port of a simulator's, are no BMCs. */
async function bmcHolders(tx: Queryable, addresses: string[]): Promise<Map<string, string>> {
  if (addresses.length === 0) return new Map();
  const rows = await findHardware(tx, { bmcHosts: addresses });
  const hostOf = ({ spec }: HardwareRow): string =>
    /^(?:ipmi|redfish)[^/]*\/\/([^/:]*)(\/|$)/i.exec(spec.bmc?.address ?? '')?.[1] ?? '';
  return new Map(rows.map((row) => [hostOf(row), row.name]));
}

function bmcProblems(change: InterfaceChange, holders: Map<string, string>): Problem[] {
  return addedAddresses(change)
    .filter(({ value }) => holders.has(value))
    .map(({ value, path }) => ({
      field: fieldName(['spec', 'interfaces', ...path]),
      message: `${value} is the address of the BMC of ${holders.get(value)}`,
      hint: 'Give the machine another address',
    }));
}

const wiringOf = ({ interfaces, netboot }: Wiring): unknown => asStored([interfaces, netboot?.vlan]);

/** What stands against each change to a machine's interfaces, in a few queries for any number of machines. */
export async function checkInterfaceChanges(tx: Queryable, changes: InterfaceChange[]): Promise<Verdict[]> {
  const real = new Set(
    changes.filter(({ before, after }) => !before || !isDeepStrictEqual(wiringOf(before), wiringOf(after))),
  );
  if (real.size === 0) return changes.map(() => ({ problems: [], warnings: [] }));
  await tx.query(`select pg_advisory_xact_lock_shared(${NETWORKS_LOCK})`);
  const networks = await siteNetworks(tx);
  const added = [...real].flatMap(addedAddresses).map(({ value }) => value);
  const leases = await boundLeases(tx, added);
  const bmcs = await bmcHolders(tx, added);
  return changes.map((change) => {
    if (!real.has(change)) return { problems: [], warnings: [] };
    const { before, after } = change;
    const own = newProblems(before ? interfaceProblems(before, networks) : [], interfaceProblems(after, networks));
    const { problems, warnings } = leaseVerdict(change, leases);
    return { problems: [...own, ...problems, ...bmcProblems(change, bmcs)], warnings };
  });
}

/** The same rule from the other side: what a new or changed Network would make wrong in the machines' records. */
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
