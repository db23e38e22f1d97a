import { isIpv6, normalizeIp, normalizeMac, prefixLengthOf } from '../../../contract/schema/addresses.ts';
import type { HardwareSpec } from '../../../contract/schema/hardware.ts';
import type { NetworkInterface } from '../../../contract/schema/interfaces.ts';
import { type NetbootSettings, netbootSettings } from '../../../contract/schema/netboot.ts';
import { validate } from '../../../contract/schema/validate.ts';
import { onVlan } from '../../../features/spreadsheets/index.ts';
import type { Review } from '../../../features/templates/index.ts';
import { assumed, unhonoured, unhonouredIn } from '../warnings.ts';
import type { Address, Interface, ResourceSpec } from './resource.ts';

interface Conversion extends Review {
  spec: HardwareSpec;
  /** Maps each field of the record to the field of the resource that it came from. */
  fields: Record<string, string>;
}

const OWN_IMAGE = 'Ingot boots its own image';
const ONE_PER_MACHINE = 'a machine has one such setting, and an earlier field gave it';
const BY_WORKFLOW = 'Ingot netboots a machine while it has a workflow, and only then';
const OWN_FILE_ANYWAY = 'as in Tinkerbell, it does not stop boot_file_name. "ingot hardware protect" does';
const FROM_NETWORK = 'DHCP options come from the Network';

/** Fields that are kept for templates and do nothing else, and why. */
const UNHONOURED_IN_SPEC: Record<string, string> = {
  'auto.enrollmentEnabled': 'Ingot has no rule sets',
  references: '.references is empty, since there are no other Kubernetes objects',
  'metadata.instance.ssh_keys': 'Ingot has no serial console over SSH for them to open',
  'metadata.instance.always_pxe': BY_WORKFLOW,
  'metadata.instance.ipxe_script_url': 'give it as netboot.ipxe.url of an interface',
  'metadata.instance.rescue': 'use "ingot hardware rescue"',
};
const UNHONOURED_IN_INTERFACE: Record<string, string> = {
  disableDhcp: "the Network's DHCP mode decides who is answered",
  'dhcp.lease_time': FROM_NETWORK,
  'dhcp.time_servers': FROM_NETWORK,
  'dhcp.classless_static_routes': `${FROM_NETWORK}. The routes reach only Ingot's own cloud-init files`,
  'dhcp.domain_name': `${FROM_NETWORK}. The domain reaches only Ingot's own cloud-init files`,
  'netboot.ipxe.binary': OWN_IMAGE,
  'netboot.osie.baseURL': OWN_IMAGE,
  'netboot.osie.kernel': OWN_IMAGE,
  'netboot.osie.initrd': OWN_IMAGE,
  'netboot.pxelinux': OWN_IMAGE,
  'netboot.rpi': OWN_IMAGE,
  'isoboot.sourceISO': 'Ingot boots over the network',
};

const ARCHITECTURES = new Map<string, HardwareSpec['arch']>([
  ['x86_64', 'x86_64'],
  ['amd64', 'x86_64'],
  ['aarch64', 'aarch64'],
  ['arm64', 'aarch64'],
]);

/** Takes a prefix length, or an IPv4 or IPv6 mask. */
function prefixOf(netmask: string): number | string | undefined {
  if (!isIpv6(netmask)) return /^\/?\d+$/.test(netmask) ? netmask.replace('/', '') : prefixLengthOf(netmask);
  return netmask.split(':').flatMap((group) => Number(`0x0${group}`).toString(2).match(/1/g) ?? []).length;
}

function cidrOf({ address, netmask = '' }: Address, at: string, { problems, warnings }: Review): string | undefined {
  if (!address || address.includes('/')) return address || undefined;
  const prefix = prefixOf(netmask);
  if (prefix !== undefined) return `${address}/${prefix}`;
  if (isIpv6(address) && !netmask) {
    warnings.push(assumed(`${at}.netmask`, '/64 is assumed'));
    return `${address}/64`;
  }
  const message = netmask ? `"${netmask}" is not a netmask` : 'is required with an address';
  return void problems.push({ field: `${at}.netmask`, message, hint: 'Write one such as 255.255.255.0' });
}

function addInterface(nic: Interface, index: number, conversion: Conversion): void {
  const { spec, fields, warnings } = conversion;
  const at = `spec.interfaces[${index}]`;
  const { mac, ip = {}, iface_name, vlan_id, name_servers = [], domain_name, classless_static_routes } = nic.dhcp ?? {};
  warnings.push(...unhonouredIn(nic, at, UNHONOURED_IN_INTERFACE));
  if (!mac) return void warnings.push(unhonoured(at, 'it has no dhcp.mac'));
  const nameservers = name_servers.filter((server) => {
    if (!normalizeIp(server)) warnings.push(unhonoured(`${at}.dhcp.name_servers`, `"${server}" is not an IP address`));
    return normalizeIp(server);
  });
  const address = cidrOf(ip, `${at}.dhcp.ip`, conversion);
  const isTaken = spec.interfaces.some(({ name }) => name === iface_name);
  if (iface_name && isTaken) warnings.push(unhonoured(`${at}.dhcp.iface_name`, 'an earlier interface has that name'));
  const noAddress = 'the interface has no address';
  if (!ip.address) warnings.push(...unhonouredIn(ip, `${at}.dhcp.ip`, { netmask: noAddress, gateway: noAddress }));
  const port: NetworkInterface = {
    name: (!isTaken && iface_name) || undefined,
    mac: normalizeMac(mac) ?? mac,
    address,
    untagged: vlan_id === '0' || undefined,
    gateway: (address && ip.gateway) || undefined,
    nameservers: nameservers.length > 0 ? nameservers : undefined,
    search: domain_name ? [domain_name] : undefined,
    routes: classless_static_routes?.map((route) => ({
      to: route.destination_descriptor ?? '',
      // RFC 3442: this router means that the subnet is on the link.
      via: route.router === '0.0.0.0' ? undefined : (route.router ?? ''),
    })),
  };
  const sources = {
    name: 'iface_name',
    mac: 'mac',
    address: 'ip.address',
    gateway: 'ip.gateway',
    nameservers: 'name_servers',
    search: 'domain_name',
    routes: 'classless_static_routes',
    vlan: 'vlan_id',
  };
  for (const converted of vlan_id && vlan_id !== '0' ? onVlan(port, Number(vlan_id), index) : [port]) {
    const field = `spec.interfaces[${spec.interfaces.push(converted) - 1}]`;
    fields[field] = at;
    for (const [key, source] of Object.entries(sources)) fields[`${field}.${key}`] = `${at}.dhcp.${source}`;
  }
}

/** Smee sends the two fields to the interface's own MAC only, and whatever `allowPXE` says. */
function addBootFile({ dhcp }: Interface, index: number, settings: NetbootSettings, conversion: Conversion): boolean {
  const { mac, boot_file_name: name, tftp_server_name: server } = dhcp ?? {};
  if (!mac || !(name || server)) return false;
  const [nameField, serverField] = [
    `spec.interfaces[${index}].dhcp.boot_file_name`,
    `spec.interfaces[${index}].dhcp.tftp_server_name`,
  ];
  const { value, problems } = validate(netbootSettings, { bootFiles: [{ name, server: server || undefined, mac }] });
  const [problem] = problems ?? [];
  if (!name) conversion.warnings.push(unhonoured(serverField, 'the interface has no boot_file_name'));
  else if (problem) {
    const subject = problem.field?.endsWith('.server') ? 'tftp_server_name' : 'it';
    conversion.warnings.push(unhonoured(nameField, `for Ingot ${subject} ${problem.message}`));
  }
  const files = value?.bootFiles;
  if (!files) return false;
  const field = `spec.netboot.bootFiles[${settings.bootFiles?.length ?? 0}]`;
  settings.bootFiles = [...(settings.bootFiles ?? []), ...files];
  Object.assign(conversion.fields, { [field]: nameField, [`${field}.server`]: serverField });
  conversion.fields['spec.netboot.bootFiles'] ??= nameField;
  return true;
}

function netbootOf({ interfaces = [], metadata }: ResourceSpec, conversion: Conversion): NetbootSettings | undefined {
  const { warnings } = conversion;
  const settings: NetbootSettings = {};
  const trySet = (field: string, setting: NetbootSettings): void => {
    const { problems } = validate(netbootSettings, { ...settings, ...setting });
    const conflicts = Object.entries(setting).some(
      ([key, value]) => String(Reflect.get(settings, key) ?? value) !== String(value),
    );
    if (problems) warnings.push(unhonoured(field, `for Ingot it ${problems[0]?.message}`));
    else if (conflicts) warnings.push(unhonoured(field, ONE_PER_MACHINE));
    else Object.assign(settings, setting);
  };
  // Tinkerbell puts the facility code on the kernel's command line unquoted, so people append arguments to it.
  const [, ...extraArgs] = metadata?.facility?.facility_code?.trim().split(/\s+/) ?? [];
  for (const [index, { netboot, dhcp }] of interfaces.entries()) {
    const at = `spec.interfaces[${index}].netboot`;
    const { allowPXE, allowWorkflow, ipxe: { url, contents } = {}, osie } = netboot ?? {};
    const hasOwnFile = addBootFile({ dhcp }, index, settings, conversion);
    if (allowPXE === false) warnings.push(unhonoured(`${at}.allowPXE`, hasOwnFile ? OWN_FILE_ANYWAY : BY_WORKFLOW));
    if (allowWorkflow === false)
      warnings.push(unhonoured(`${at}.allowWorkflow`, 'to keep workflows off a machine, use "ingot hardware protect"'));
    if (url && contents) warnings.push(unhonoured(`${at}.ipxe.contents`, 'the url comes first'));
    if (url || contents) {
      const script = /^#!ipxe\s/.test(contents ?? '') ? contents : `#!ipxe\n${contents}`;
      if (hasOwnFile) warnings.push(unhonoured(`${at}.ipxe`, 'boot_file_name comes first'));
      else if (allowPXE) trySet(`${at}.ipxe`, url ? { scriptUrl: url } : { script });
      else warnings.push(unhonoured(`${at}.ipxe`, 'without allowPXE it would never have run'));
    }
    if (osie?.kernelParams?.length)
      trySet(`${at}.osie.kernelParams`, { kernelArgs: [...extraArgs.splice(0), ...osie.kernelParams] });
    if (Number(dhcp?.vlan_id) > 0) trySet(`spec.interfaces[${index}].dhcp.vlan_id`, { vlan: Number(dhcp?.vlan_id) });
  }
  if (extraArgs.length > 0) trySet('spec.metadata.facility.facility_code', { kernelArgs: extraArgs });
  return Object.keys(settings).length > 0 ? settings : undefined;
}

/** Adds the fields that Tinkerbell has on each interface, and Ingot has once for the machine. */
function addMachineFields({ interfaces = [], metadata }: ResourceSpec, name: string, conversion: Conversion): void {
  const { spec, fields, warnings } = conversion;
  const at = (index: number, key: string): string => `spec.interfaces[${Math.max(0, index)}].dhcp.${key}`;
  const first = (key: 'arch' | 'hostname'): [value: string | undefined, field: string] => {
    const index = interfaces.findIndex(({ dhcp }) => dhcp?.[key]);
    const value = interfaces[index]?.dhcp?.[key];
    for (const [other, { dhcp }] of interfaces.entries())
      if (dhcp?.[key] && dhcp[key] !== value) warnings.push(unhonoured(at(other, key), ONE_PER_MACHINE));
    return [value, at(index, key)];
  };

  const [spelling, archField] = first('arch');
  const arch = ARCHITECTURES.get(spelling?.toLowerCase() ?? '');
  if (arch) [spec.arch, fields['spec.arch']] = [arch, archField];
  else if (spelling)
    warnings.push(unhonoured(archField, `"${spelling}" is neither x86_64 nor aarch64, so x86_64 is assumed`));
  else warnings.push(assumed(archField, 'x86_64 is assumed'));

  const uefi = interfaces.map(({ dhcp }) => dhcp?.uefi);
  if (uefi.includes(true) && uefi.includes(false))
    warnings.push(
      unhonoured(at(uefi.indexOf(false), 'uefi'), 'another interface says true, and a machine has one firmware'),
    );
  if (uefi.includes(true)) spec.firmware = 'uefi';
  else if (!uefi.includes(false))
    warnings.push(assumed(at(0, 'uefi'), 'UEFI is assumed until the first netboot shows which firmware it has'));
  else if (spec.arch === 'x86_64') spec.firmware = 'bios';
  else warnings.push(unhonoured(at(uefi.indexOf(false), 'uefi'), 'an aarch64 machine has no BIOS'));

  const [own, hostnameField] = first('hostname');
  const hostname = own ?? metadata?.instance?.hostname;
  const field = own ? hostnameField : 'spec.metadata.instance.hostname';
  if (hostname && hostname !== name) spec.hostname = hostname.replaceAll('_', '-');
  if (spec.hostname && spec.hostname !== hostname)
    warnings.push(unhonoured(field, `a host name has no "_", so it is ${spec.hostname}`));
  if (hostname) fields['spec.hostname'] = field;
  else warnings.push(assumed(hostnameField, "the record's name is its host name"));

  const addressed = interfaces.findIndex(({ dhcp }) => dhcp?.ip?.address);
  if (addressed >= 0 && !interfaces.some(({ dhcp }) => dhcp?.ip?.gateway))
    warnings.push(assumed(at(addressed, 'ip.gateway'), "the Network's is used, if it has one"));
  if (addressed >= 0 && !interfaces.some(({ dhcp }) => dhcp?.name_servers?.length))
    warnings.push(assumed(at(addressed, 'name_servers'), "the Network's are used, if it has any"));
  const needsPxe = interfaces.length === 0 || interfaces.some(({ dhcp }) => !dhcp?.boot_file_name);
  if (needsPxe && interfaces.every(({ netboot }) => netboot?.allowPXE === undefined))
    warnings.push(
      assumed('spec.interfaces[0].netboot.allowPXE', 'Tinkerbell would never netboot it. Ingot does, for a workflow'),
    );
}

/** Converts a Tinkerbell Hardware's spec to a record's. The record's schema validates the result later. */
export function convertSpec(source: ResourceSpec, name: string): Conversion {
  const spec: HardwareSpec = { arch: 'x86_64', interfaces: [] };
  const warnings = unhonouredIn(source, 'spec', UNHONOURED_IN_SPEC);
  const conversion: Conversion = { spec, fields: {}, problems: [], warnings };
  const { interfaces = [], disks } = source;
  for (const [index, nic] of interfaces.entries()) addInterface(nic, index, conversion);
  if (spec.interfaces.length === 0) {
    const message = 'has no MAC, and Ingot knows a machine by its MACs';
    conversion.problems.push({ field: 'spec.interfaces', message, hint: 'Give an interface a dhcp.mac' });
  }

  addMachineFields(source, name, conversion);
  if (disks?.length) spec.disks = disks.map(({ device }) => ({ device }));
  for (const index of disks?.keys() ?? []) conversion.fields[`spec.disks[${index}]`] = `spec.disks[${index}].device`;
  spec.netboot = netbootOf(source, conversion);
  return conversion;
}
