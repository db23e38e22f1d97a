import { isIpv6, withoutPrefix } from '../../contract/schema/addresses.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import type { Phase } from '../../contract/schema/lifecycle.ts';
import { prepared, type Queryable } from '../../platform/db/database.ts';
import { type CompleteInterface, completeInterfaces } from '../networks/interfaces/complete.ts';
import { isDefault } from '../networks/interfaces/routes.ts';
import type { NetworkRow } from '../networks/kind.ts';
import { contains, hostsOf } from '../networks/subnets.ts';
import { type BootWork, bootWork } from '../workflows/boot-work.ts';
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

const BY_MAC = prepared(`
  select m as mac, h.* from unnest($1::text[]) as m, lateral (
    select id, name, phase, spec, status->>'address' as address, status->>'firmware' as firmware,
      status ? 'heldAt' as held, exists (select from assignments a where a.hardware_id = id) as busy
    from hardware where id = (select hardware_id from hardware_identifiers where value = m) offset 0
  ) h`);

type Found = Omit<BootMachine, 'seen' | 'work'> & BootMachine['seen'] & { mac: string; busy: boolean };

/** One result for each MAC, in order. */
export async function findMachines(db: Queryable, macs: string[]): Promise<(BootMachine | undefined)[]> {
  const rows = await db.query<Found>(BY_MAC, [[...new Set(macs)]]);
  const busy = rows.filter((row) => row.busy).map(({ id }) => id);
  const work = new Map((busy.length > 0 ? await bootWork(db, busy) : []).map((each) => [each.hardwareId, each]));
  const machines = new Map<string, BootMachine>();
  for (const { mac, id, name, phase, spec, address, firmware, held } of rows)
    machines.set(mac, { id, name, phase, spec, held, seen: { address, firmware }, work: work.get(id) });
  return macs.map((mac) => machines.get(mac));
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
