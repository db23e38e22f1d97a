import { isDeepStrictEqual } from 'node:util';
import type { DiskSelector } from '../../../contract/protocol/machine.ts';
import { isIpv6, netmaskOf, normalizeMac, withoutPrefix } from '../../../contract/schema/addresses.ts';
import type { HardwareSpec } from '../../../contract/schema/hardware.ts';
import { addressesOf, type NetworkInterface } from '../../../contract/schema/interfaces.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { type CompleteInterface, completeInterfaces, type NetworkRow } from '../../../features/networks/index.ts';
import type { Row } from '../../../platform/records/kind.ts';
import { reveal } from '../../../platform/records/private.ts';
import { type Dict, fromData, type Value } from '../go/values.ts';
import { convertSpec } from './convert.ts';
import { type Address, API_VERSION, type Interface, type Resource, type ResourceSpec } from './resource.ts';
import { specByGoNames, specByYamlNames, tidySpec } from './shape.ts';

export type HardwareRecord = Pick<Row<HardwareSpec>, 'id' | 'name' | 'labels' | 'spec'> & Partial<Pick<Row, 'secrets'>>;

export const MADE_UP_PATH = '/dev/disk/by-id/ingot-disk-';

/** What templates call a disk. One that has no path gets a made-up one, which a stock action takes to mean that disk. */
export function diskPath({ device }: DiskSelector, index: number): string {
  return device ?? `${MADE_UP_PATH}${index}`;
}

function addressOf(nic: NetworkInterface): Address | undefined {
  const all = addressesOf(nic);
  const [address, prefix] = (all.find((each) => !isIpv6(each)) ?? all[0])?.split('/') ?? [];
  if (!address) return undefined;
  const gateway =
    nic.gateway === 'none'
      ? undefined
      : (nic.gateway ??
        nic.routes?.find(({ to, via = '' }) => to === 'default' && isIpv6(via) === isIpv6(address))?.via);
  return isIpv6(address)
    ? { address, gateway, family: 6 }
    : { address, netmask: netmaskOf(Number(prefix)), gateway, family: 4 };
}

/** The Tinkerbell Hardware that says what a record's own fields say. */
export function deriveSpec(
  name: string,
  { arch, firmware, hostname = name, interfaces, disks }: HardwareSpec,
): ResourceSpec {
  const derived = interfaces.flatMap((port): Interface[] => {
    if (!port.mac) return [];
    const links = [port, ...interfaces.filter(({ bond }) => bond && bond.members[0] === port.name)];
    const vlans = interfaces.filter(({ vlan }) => vlan && links.some((link) => link.name === vlan.link));
    const carrier = [...links, ...vlans].find(addressOf) ?? vlans[0] ?? port;
    const dhcp = { mac: port.mac, hostname, arch, uefi: firmware === 'uefi', iface_name: port.name };
    const addressing = {
      ip: addressOf(carrier),
      name_servers: carrier.nameservers,
      vlan_id: carrier.vlan?.id.toString(),
    };
    return [{ dhcp: { ...dhcp, ...addressing } }];
  });
  const ips = derived.flatMap(({ dhcp }) => (dhcp?.ip ? { ...dhcp.ip, public: true } : []));
  return {
    interfaces: derived,
    disks: disks?.map((disk, index) => ({ device: diskPath(disk, index) })),
    metadata: { instance: { id: derived[0]?.dhcp?.mac, hostname, ips } },
  };
}

const macOf = (nic: Interface): string | undefined => normalizeMac(nic.dhcp?.mac ?? '');

/** `kept`, with whatever has changed from `before` to `now`. */
function withChanges(kept: unknown, before: unknown, now: unknown, key = ''): unknown {
  if (isDeepStrictEqual(before, now)) return kept;
  if (key === 'interfaces') {
    const twin = (list: unknown, nic: Interface): unknown =>
      (list as Interface[] | undefined)?.find((other) => macOf(other) === macOf(nic));
    return (now as Interface[]).map((nic) => withChanges(twin(kept, nic), twin(before, nic), nic));
  }
  if (!isMapping(now) || !isMapping(before)) return now;
  const old = isMapping(kept) ? kept : {};
  const changed = Object.keys({ ...before, ...now }).map((name) => [
    name,
    withChanges(old[name], before[name], now[name], name),
  ]);
  return { ...old, ...Object.fromEntries(changed) };
}

/** A machine as Tinkerbell would have it: as it was imported, with any later edits of the record's own fields. */
export function resourceOf({ name, spec: stored, secrets = {} }: HardwareRecord): Resource {
  const spec = reveal({ spec: stored, secrets });
  const tidy = (value: unknown): ResourceSpec => tidySpec(value, { problems: [], unknown: [] });
  const now = deriveSpec(name, spec);
  if (!spec.tinkerbell) return { spec: tidy(now) };
  const kept = tidy(spec.tinkerbell.spec);
  const imported = convertSpec(kept, name).spec;
  // A hand-written `spec.tinkerbell` can hold an address that no record could.
  const isSound = imported.interfaces.every(
    ({ address = '' }) => isIpv6(address) || !(Number(address.split('/')[1]) > 32),
  );
  const before = isSound ? deriveSpec(name, imported) : {};
  return { metadata: Object(spec.tinkerbell.metadata), spec: tidy(withChanges(kept, before, now)) };
}

/** Gives the first address what the Networks say of it, where the whole record is silent, as the seed does. */
function completeFirst({ interfaces = [] }: ResourceSpec, complete: CompleteInterface[]): void {
  const dhcp = interfaces.find((nic) => nic.dhcp?.ip?.address)?.dhcp;
  const { ip } = dhcp ?? {};
  const link = complete.find(({ addresses }) => addresses.map(withoutPrefix).includes(ip?.address ?? ''));
  if (!dhcp || !ip || !link) return;
  const everywhere = isIpv6(ip.address ?? '') ? '::/0' : '0.0.0.0/0';
  if (!interfaces.some((nic) => nic.dhcp?.ip?.gateway))
    ip.gateway = link.routes.find(({ to }) => to === everywhere)?.via;
  if (!interfaces.some((nic) => nic.dhcp?.name_servers?.length)) dhcp.name_servers = link.nameservers;
  dhcp.vlan_id ??= link.vlan?.id.toString();
}

/** The roots `.Hardware`, `.hardware` and `.references`. */
export function templateRoots(machine: HardwareRecord, networks: NetworkRow[]): Dict {
  const { metadata, spec } = resourceOf(machine);
  completeFirst(spec, completeInterfaces(machine.spec, networks));
  const labels = Object.keys(machine.labels).length > 0 ? machine.labels : undefined;
  const whole = {
    apiVersion: API_VERSION,
    kind: 'Hardware',
    metadata: { namespace: 'default', uid: machine.id, ...metadata, name: machine.name, labels },
    spec: specByYamlNames(spec),
  };
  return new Map<string, Value>([
    ['Hardware', specByGoNames(spec)],
    ['hardware', fromData(whole)],
    ['references', new Map()],
  ]);
}
