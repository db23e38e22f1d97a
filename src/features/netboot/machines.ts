import { isIpv6, withoutPrefix } from '../../contract/schema/addresses.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { type Phase, phaseOf } from '../../contract/schema/lifecycle.ts';
import { contains, hostsOf } from '../../contract/schema/subnets.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { blockerOf, hardwareByMac } from '../hardware/index.ts';
import { type CompleteInterface, completeInterfaces, isDefault, type NetworkRow } from '../networks/index.ts';
import { type BootWork, bootWork } from '../workflows/index.ts';
import type { KnownNetwork } from './network-directory.ts';

/** A Hardware record, as far as netboot needs it. */
export interface BootMachine {
  id: string;
  name: string;
  phase: Phase;
  spec: HardwareSpec;
  seen: { address: string | null; firmware: string | null };
  work?: BootWork;
  /** After a restore. */
  held?: boolean;
}

/** One result for each MAC, in order. */
export async function findMachines(db: Queryable, macs: string[]): Promise<(BootMachine | undefined)[]> {
  const rows = await hardwareByMac(db, macs);
  const work = await bootWork(db, [...rows.values()]);
  return macs.map((mac) => {
    const row = rows.get(mac);
    if (!row) return undefined;
    const { id, name, spec, status } = row;
    const seen = { address: status.address ?? null, firmware: status.firmware ?? null };
    const held = blockerOf(row, 'netboot-when-idle') !== undefined;
    return { id, name, phase: phaseOf(status), spec, held, seen, work: work.get(id) };
  });
}

export interface Reservation {
  address: string;
  prefix: number;
  /** If the address is on a VLAN interface. */
  vlan?: number;
  gateway?: string;
  nameservers?: string[];
}

/** A port, the bond that it leads and their VLANs. A bond's other ports use the pool, or two could hold one address. */
function carriedBy(interfaces: CompleteInterface[], mac: string): CompleteInterface[] {
  const port = interfaces.find((nic) => nic.mac === mac);
  if (!port?.name) return port ? [port] : [];
  const links = [port, ...interfaces.filter(({ bond }) => bond?.members[0] === port.name)];
  return [...links, ...interfaces.filter(({ vlan }) => vlan && links.some(({ name }) => name === vlan.link))];
}

/** The static address that a machine's record gives this MAC on the Network. */
export function reservationOf(spec: HardwareSpec, mac: string, network: KnownNetwork): Reservation | undefined {
  const hosts = hostsOf(network.subnet);
  for (const nic of carriedBy(completeInterfaces(spec, [network]), mac)) {
    const [address, prefix] = nic.addresses.find((each) => contains(hosts, withoutPrefix(each)))?.split('/') ?? [];
    if (!address) continue;
    const isOwnFamily = (other: string): boolean => isIpv6(other) === isIpv6(address);
    const route = nic.routes.find((each) => isDefault(each) && isOwnFamily(each.to));
    // "None" is said of the installed system. The agent must still reach the server and its images.
    const nameservers = nic.nameservers.filter(isOwnFamily);
    return {
      address,
      prefix: Number(prefix),
      vlan: nic.vlan?.id,
      gateway: route?.via ?? network.spec.gateway,
      nameservers: nameservers.length > 0 ? nameservers : network.spec.nameservers,
    };
  }
  return undefined;
}

/** The tag of the agent's traffic. `reservation` is given when the machine sets that address itself. */
export function vlanOf({ netboot }: HardwareSpec, { spec }: NetworkRow, reservation?: Reservation): number | undefined {
  return netboot?.vlan ?? reservation?.vlan ?? spec.vlan;
}
