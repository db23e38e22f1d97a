import { isIpv6, withoutPrefix } from '../../contract/schema/addresses.ts';
import { bootFileHold, bootFileOf } from '../../contract/schema/boot-files.ts';
import type { ArchitectureName } from '../../contract/schema/boot-image.ts';
import { type HardwareSpec, type HardwareStatus, macsOf } from '../../contract/schema/hardware.ts';
import { type Phase, phaseOf } from '../../contract/schema/lifecycle.ts';
import type { OwnBootFile } from '../../contract/schema/netboot.ts';
import { contains, hostsOf } from '../../contract/schema/subnets.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { blockerOf, discoveredName, hardwareByMac, holderOf, readHardware } from '../hardware/index.ts';
import {
  type CompleteInterface,
  completeInterfaces,
  isDefault,
  machineAt,
  type NetworkRow,
} from '../networks/index.ts';
import { type BootWork, bootWork } from '../workflows/index.ts';
import type { KnownNetwork } from './network-directory.ts';

export type Seen = Pick<HardwareStatus, 'address' | 'firmware'>;

/** A Hardware record, as far as netboot needs it. */
export interface BootMachine {
  id: string;
  name: string;
  phase: Phase;
  spec: HardwareSpec;
  seen: Seen;
  work?: BootWork;
  /** Held after a restore. */
  held?: boolean;
  /** A hardware check waits for its agent. */
  isChecked?: boolean;
  /** The boot file of the port that asks, and why it is held back. */
  ownFile?: { file: OwnBootFile; hold?: string };
}

/** One result for each MAC, in order. */
export async function findMachines(db: Queryable, macs: string[]): Promise<(BootMachine | undefined)[]> {
  const rows = await hardwareByMac(db, macs);
  const work = await bootWork(db, [...rows.values()]);
  return macs.map((mac) => {
    const row = rows.get(mac);
    if (!row) return undefined;
    const { id, name, spec, status } = row;
    const held = blockerOf(row, 'netboot-when-idle') !== undefined;
    const isChecked = status.check?.bootsAgent && !blockerOf(row, 'start-workflow');
    const file = bootFileOf(spec, mac);
    const ownFile = file && { file, hold: bootFileHold(spec, status) };
    return { id, name, phase: phaseOf(status), spec, held, isChecked, ownFile, seen: status, work: work.get(id) };
  });
}

export async function findMac(db: Queryable, address: string): Promise<string | undefined> {
  const id = await holderOf(db, address);
  const [row] = await readHardware(db, id ? [id] : []);
  return row && macsOf(row.spec).sort()[0];
}

/** The id of the machine at this address, if a project may be root on it. */
export async function findProjectMachine(db: Queryable, address: string): Promise<string | undefined> {
  const id = await machineAt(db, address);
  const [row] = await readHardware(db, id ? [id] : []);
  return row?.status.projectUse && row.id;
}

/** With discovery on, DHCP and TFTP treat an unknown MAC as this machine. Their packets never create a record. */
export function discoverableMachine(
  { spec }: NetworkRow,
  mac: string,
  arch: ArchitectureName,
): BootMachine | undefined {
  if (!spec.discovery?.enabled) return undefined;
  return { id: '', name: discoveredName(mac), phase: 'discovered', spec: { arch, interfaces: [{ mac }] }, seen: {} };
}

export interface Reservation {
  address: string;
  prefix: number;
  /** If the address is on a VLAN interface. */
  vlan?: number;
  gateway?: string;
  nameservers?: string[];
}

/** A port, the bond whose first member it is, and their VLANs. Other members use the pool, or two would clash. */
function interfacesOnPort(interfaces: CompleteInterface[], mac: string): CompleteInterface[] {
  const port = interfaces.find((nic) => nic.mac === mac);
  if (!port?.name) return port ? [port] : [];
  const links = [port, ...interfaces.filter(({ bond }) => bond?.members[0] === port.name)];
  return [...links, ...interfaces.filter(({ vlan }) => vlan && links.some(({ name }) => name === vlan.link))];
}

/** The static address that a machine's record gives this MAC on the Network. */
export function reservationOf(spec: HardwareSpec, mac: string, network: KnownNetwork): Reservation | undefined {
  const hosts = hostsOf(network.subnet);
  for (const nic of interfacesOnPort(completeInterfaces(spec, [network]), mac)) {
    const [address, prefix] = nic.addresses.find((each) => contains(hosts, withoutPrefix(each)))?.split('/') ?? [];
    if (!address) continue;
    const isOwnFamily = (other: string): boolean => isIpv6(other) === isIpv6(address);
    const route = nic.routes.find((each) => isDefault(each) && isOwnFamily(each.to));
    // `none` in a record applies to the installed system only. The agent must still reach the server and its images.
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

/** The VLAN of the agent's traffic. `reservation` is given when the machine sets that address itself, without DHCP. */
export function vlanOf({ netboot }: HardwareSpec, { spec }: NetworkRow, reservation?: Reservation): number | undefined {
  return netboot?.vlan ?? reservation?.vlan ?? spec.vlan;
}
