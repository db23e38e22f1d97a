import { isDeepStrictEqual } from 'node:util';
import type { DiskSelector } from '../../../contract/protocol/machine.ts';
import { isIpv6, netmaskOf, normalizeMac, withoutPrefix } from '../../../contract/schema/addresses.ts';
import { bootFileOf } from '../../../contract/schema/boot-files.ts';
import { mapValues } from '../../../contract/schema/collections.ts';
import { type HardwareSpec, macsOf } from '../../../contract/schema/hardware.ts';
import { addressesOf, type NetworkInterface } from '../../../contract/schema/interfaces.ts';
import type { ParameterValues } from '../../../contract/schema/template.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { type CompleteInterface, completeInterfaces, type NetworkRow } from '../../../features/networks/index.ts';
import type { Row } from '../../../platform/records/kind.ts';
import { unmaskSpec } from '../../../platform/records/private.ts';
import { type Dict, fromData } from '../go/values.ts';
import { convertSpec } from './convert.ts';
import { type Address, API_VERSION, type Interface, type Resource, type ResourceSpec, SPEC } from './resource.ts';
import { normalizeSpec, specByGoNames, withoutEmpty } from './shape.ts';

export type HardwareRecord = Pick<Row<HardwareSpec>, 'id' | 'name' | 'labels' | 'spec'> & Partial<Pick<Row, 'secrets'>>;

export const PLACEHOLDER_PATH = '/dev/disk/by-id/ingot-disk-';

/** A disk's path in templates. A disk without one gets a placeholder, which stock actions resolve to that disk. */
export function diskPath({ device }: DiskSelector, index: number): string {
  return device ?? `${PLACEHOLDER_PATH}${index}`;
}

function addressOf(nic: NetworkInterface): Address | undefined {
  const all = addressesOf(nic);
  const [address, prefix] = (all.find((each) => !isIpv6(each)) ?? all[0])?.split('/') ?? [];
  if (!address) return undefined;
  const route = nic.routes?.find(({ to, via = '' }) => to === 'default' && isIpv6(via) === isIpv6(address));
  const gateway = nic.gateway === 'none' ? undefined : (nic.gateway ?? route?.via);
  return isIpv6(address)
    ? { address, gateway, family: 6 }
    : { address, netmask: netmaskOf(Number(prefix)), gateway, family: 4 };
}

/** Expresses a record's own fields as the spec of a Tinkerbell Hardware. */
export function deriveSpec(name: string, spec: HardwareSpec): ResourceSpec {
  const { arch, firmware, hostname = name, interfaces, disks } = spec;
  const derived = interfaces.flatMap((port): Interface[] => {
    if (!port.mac) return [];
    const links = [port, ...interfaces.filter(({ bond }) => bond && bond.members[0] === port.name)];
    const vlans = interfaces.filter(({ vlan }) => vlan && links.some((link) => link.name === vlan.link));
    const carrier = [...links, ...vlans].find(addressOf) ?? vlans[0] ?? port;
    const identity = { mac: port.mac, hostname, arch, uefi: firmware === 'uefi', iface_name: port.name };
    const { nameservers, vlan } = carrier;
    const file = bootFileOf(spec, port.mac);
    const wiring = { ip: addressOf(carrier), name_servers: nameservers, vlan_id: vlan?.id.toString() };
    return [{ dhcp: { ...identity, ...wiring, tftp_server_name: file?.server, boot_file_name: file?.name } }];
  });
  const ips = derived.flatMap(({ dhcp }) => (dhcp?.ip ? { ...dhcp.ip, public: true } : []));
  return {
    interfaces: derived,
    disks: disks?.map((disk, index) => ({ device: diskPath(disk, index) })),
    metadata: { instance: { id: derived[0]?.dhcp?.mac, hostname, ips } },
  };
}

const macOf = (nic: Interface): string | undefined => normalizeMac(nic.dhcp?.mac ?? '');

/** Applies the differences between `before` and `now` to `kept`. Interfaces are matched by their MAC. */
function withChanges(kept: unknown, before: unknown, now: unknown, key = ''): unknown {
  if (isDeepStrictEqual(before, now)) return kept;
  if (key === 'interfaces') {
    const withSameMac = (list: unknown, nic: Interface): unknown =>
      (list as Interface[] | undefined)?.find((other) => macOf(other) === macOf(nic));
    return (now as Interface[]).map((nic) => withChanges(withSameMac(kept, nic), withSameMac(before, nic), nic));
  }
  if (!isMapping(now) || !isMapping(before)) return now;
  const old = isMapping(kept) ? kept : {};
  const changed = Object.keys({ ...before, ...now }).map((name) => [
    name,
    withChanges(old[name], before[name], now[name], name),
  ]);
  return { ...old, ...Object.fromEntries(changed) };
}

const withoutBootFiles = (spec: HardwareSpec): HardwareSpec => ({
  ...spec,
  netboot: spec.netboot && { ...spec.netboot, bootFiles: undefined },
});

/** The record without the site's boot files and imported resource, which has user-data, passwords and the name of its BMC. */
export function withoutImport<Machine extends HardwareRecord>(machine: Machine): Machine {
  return { ...machine, spec: { ...withoutBootFiles(machine.spec), tinkerbell: undefined }, secrets: {} };
}

/** The machine as a Tinkerbell Hardware: the imported resource, with any later edits of the record's own fields. */
export function resourceOf({ name, spec: stored, secrets = {} }: HardwareRecord): Resource {
  const spec = unmaskSpec({ spec: stored, secrets });

  const now = deriveSpec(name, spec);
  if (!spec.tinkerbell) return { spec: normalizeSpec(now) };
  const kept = normalizeSpec(spec.tinkerbell.spec);
  const converted = convertSpec(kept, name).spec;
  // A record from before `bootFiles` has none, and its templates must still see the fields that were imported.
  const imported = spec.netboot?.bootFiles ? converted : withoutBootFiles(converted);
  // A hand-written `spec.tinkerbell` can have an IPv4 prefix length that is not valid.
  const isValid = imported.interfaces.every(
    ({ address = '' }) => isIpv6(address) || !(Number(address.split('/')[1]) > 32),
  );
  const before = isValid ? deriveSpec(name, imported) : {};
  return { metadata: Object(spec.tinkerbell.metadata), spec: normalizeSpec(withChanges(kept, before, now)) };
}

/** If the record has no gateway, name servers or VLAN, the first address gets its Network's, as it does in the seed. */
function completeFirstAddress({ interfaces = [] }: ResourceSpec, complete: CompleteInterface[]): void {
  const dhcp = interfaces.find((nic) => nic.dhcp?.ip?.address)?.dhcp;
  const { ip } = dhcp ?? {};
  const link = complete.find(({ addresses }) => addresses.map(withoutPrefix).includes(ip?.address ?? ''));
  if (!dhcp || !ip || !link) return;
  const defaultRoute = isIpv6(ip.address ?? '') ? '::/0' : '0.0.0.0/0';
  if (!interfaces.some((nic) => nic.dhcp?.ip?.gateway))
    ip.gateway = link.routes.find(({ to }) => to === defaultRoute)?.via;
  if (!interfaces.some((nic) => nic.dhcp?.name_servers?.length)) dhcp.name_servers = link.nameservers;
  dhcp.vlan_id ??= link.vlan?.id.toString();
}

/** The data that a template is rendered with: the variables, `.Hardware`, `.hardware` and `.references`. */
export function templateData(machine: HardwareRecord, params: ParameterValues, networks: NetworkRow[] = []): Dict {
  const { metadata, spec } = resourceOf(machine);
  completeFirstAddress(spec, completeInterfaces(machine.spec, networks));
  const labels = Object.keys(machine.labels).length > 0 ? machine.labels : undefined;
  const resource = {
    apiVersion: API_VERSION,
    kind: 'Hardware',
    metadata: { namespace: 'default', uid: machine.id, ...metadata, name: machine.name, labels },
    spec: withoutEmpty(spec, SPEC),
  };
  // A hardwareMap has only text values, so a number from a parameter file becomes text.
  const variables = mapValues({ device_1: macsOf(machine.spec)[0], ...params }, (value: unknown) =>
    typeof value === 'object' ? fromData(value ?? '', 'exact') : String(value),
  );
  const roots = { Hardware: specByGoNames(spec), hardware: fromData(resource), references: new Map() };
  return new Map(Object.entries({ ...variables, ...roots }));
}
