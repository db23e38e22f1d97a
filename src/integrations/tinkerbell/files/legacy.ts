import type { Problem } from '../../../contract/schema/errors.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { unhonoured, unhonouredIn, unknownIn } from '../warnings.ts';

type Mapping = Record<string, unknown>;

const mapping = (value: unknown): Mapping => (isMapping(value) ? value : {});
const list = (value: unknown): Mapping[] => (Array.isArray(value) ? value.map(mapping) : []);

/** The hardware JSON of the `tink` CLI, in either of its layouts. */
export function isLegacyHardware(value: unknown): value is Mapping {
  if (!isMapping(value) || 'kind' in value || 'spec' in value) return false;
  return isMapping(value.network) || Array.isArray(value.network_ports) || ('id' in value && 'metadata' in value);
}

/** Keys that the protocol's JSON spells both ways, and those that v1alpha1 renamed. */
const RENAMED = new Map(
  Object.entries({
    allow_pxe: 'allowPXE',
    allowPxe: 'allowPXE',
    allow_workflow: 'allowWorkflow',
    base_url: 'baseURL',
    baseUrl: 'baseURL',
    leaseTime: 'lease_time',
    nameServers: 'name_servers',
    timeServers: 'time_servers',
    ifaceName: 'iface_name',
  }),
);

function renamed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(renamed);
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [RENAMED.get(key) ?? key, renamed(item)]));
}

/** `tink hardware get` prints the metadata as JSON inside a string. */
function metadataOf(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value || '{}') : value;
  } catch {
    return value;
  }
}

/** Adds the usual spelling of each variant key. The variant stays, because actions that read the metadata may use it. */
function withUsualSpellings(metadata: Mapping): Mapping {
  if (!isMapping(metadata.instance)) return metadata;
  const instance = { operating_system: metadata.instance.operating_system_version, ...metadata.instance } as Mapping;
  const { disks } = mapping(instance.storage);
  if (Array.isArray(disks))
    instance.storage = {
      ...mapping(instance.storage),
      disks: list(disks).map((disk) => ({ wipe_table: disk.wipeTable, ...disk })),
    };
  return { ...metadata, instance };
}

/** The layout from before 2020 has one address list and one port list, with everything else at the top. */
function unflatten(value: Mapping): { interfaces: unknown; metadata: Mapping; warnings: Problem[] } {
  const { id: _, network_ports, ip_addresses, arch, efi_boot, allow_pxe, allow_workflow, ...rest } = value;
  const { facility_code, plan_slug, plan_version_slug, ...metadata } = rest;
  const ips = list(ip_addresses).filter(({ type }) => type !== 'ipmi');
  const used = ips.find((ip) => ip.management && ip.address_family !== 6) ?? ips[0];
  const { address, netmask, gateway, address_family: family } = used ?? {};
  const noBmc = 'give the machine its BMC with "ingot hardware set-bmc"';
  const warnings = [
    ...unhonouredIn(value, '', { management: noBmc }),
    ...list(ip_addresses).flatMap((ip, index) =>
      ip === used ? [] : unhonoured(`ip_addresses[${index}]`, 'the first port gets one address, and the others none'),
    ),
    ...list(network_ports).flatMap((port, index) =>
      port.type === 'ipmi'
        ? unhonoured(`network_ports[${index}]`, noBmc)
        : unhonouredIn(port, `network_ports[${index}]`, { 'data.bond': 'no bond is made' }),
    ),
  ];
  const interfaces = list(network_ports)
    .filter(({ type }) => type !== 'ipmi')
    .map(({ name, data }, index) => ({
      dhcp: {
        mac: mapping(data).mac,
        iface_name: name,
        arch,
        uefi: efi_boot,
        hostname: mapping(rest.instance).hostname,
        ip: index === 0 && address ? { address, netmask, gateway, family } : undefined,
      },
      netboot: { allowPXE: allow_pxe, allowWorkflow: allow_workflow },
    }));
  return {
    interfaces,
    warnings,
    metadata: { ...metadata, ip_addresses, facility: { facility_code, plan_slug, plan_version_slug } },
  };
}

/** Converts to the spec of a v1alpha1 Hardware. `fieldOf` gives the file's name for a field of that spec. */
export function legacySpec(value: Mapping): { spec: Mapping; warnings: Problem[]; fieldOf(field: string): string } {
  const isFlat = !isMapping(value.network) && Array.isArray(value.network_ports);
  const { interfaces, metadata, warnings } = isFlat
    ? unflatten(value)
    : {
        interfaces: renamed(mapping(value.network).interfaces),
        metadata: metadataOf(value.metadata),
        warnings: [
          ...unknownIn(value, '', ['id', 'version', 'metadata', 'network']),
          ...unknownIn(value.network, 'network', ['interfaces']),
          ...unhonouredIn(value, '', { version: 'a record counts its own revisions' }),
        ],
      };
  const userData = mapping(metadata).userdata ?? mapping(mapping(metadata).instance).userdata;
  const fieldOf = (field: string): string => {
    const own = field
      .replace(/^spec\.?/, '')
      .replace('allowPXE', 'allow_pxe')
      .replace('allowWorkflow', 'allow_workflow')
      .replace('baseURL', 'base_url');
    if (!isFlat) return own.replace(/^interfaces/, 'network.interfaces');
    if (own.includes('.dhcp.ip')) return 'ip_addresses';
    const [top] = /(allow_\w+|arch|uefi|hostname|name_servers)$/.exec(own) ?? [];
    if (top) return top.replace('uefi', 'efi_boot').replace('hostname', 'instance.hostname');
    return own.replace(/^interfaces(\[\d+\])?.*/, 'network_ports$1').replace(/^metadata\.(facility\.)?/, '');
  };
  return {
    spec: { interfaces, metadata: isMapping(metadata) ? withUsualSpellings(metadata) : metadata, userData },
    warnings,
    fieldOf,
  };
}
