import { flag } from '../../../contract/protocol/scalars.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { fieldName, isMapping, type Path } from '../../../contract/schema/validate.ts';
import { type Dict, fromData, Struct, type Value } from '../go/values.ts';
import { unknownIn } from '../warnings.ts';

/** A Go type. A `bool?` is a pointer, as is every struct outside a list. `any` is kept but has no Go name. */
type Shape = 'string' | 'int' | 'bool' | 'bool?' | 'any' | [Shape] | Fields;
/** By `yaml_name GoName`, or by the YAML name alone where the Go name is that in CamelCase. */
interface Fields {
  [names: string]: Shape;
}

const address: Fields = { address: 'string', netmask: 'string', gateway: 'string', family: 'int' };

const networkInterface: Fields = {
  netboot: {
    allowPXE: 'bool?',
    allowWorkflow: 'bool?',
    'ipxe IPXE': { 'url URL': 'string', contents: 'string', binary: 'string' },
    'osie OSIE': { baseURL: 'string', kernel: 'string', initrd: 'string', kernelParams: ['string'] },
    pxelinux: 'any',
    rpi: 'any',
  },
  isoboot: { sourceISO: 'string' },
  'dhcp DHCP': {
    'mac MAC': 'string',
    hostname: 'string',
    domain_name: 'string',
    lease_time: 'int',
    name_servers: ['string'],
    time_servers: ['string'],
    arch: 'string',
    'uefi UEFI': 'bool',
    iface_name: 'string',
    'ip IP': address,
    'vlan_id VLANID': 'string',
    classless_static_routes: [{ destination_descriptor: 'string', router: 'string' }],
    'tftp_server_name TFTPServerName': 'string',
    boot_file_name: 'string',
  },
  'disableDhcp DisableDHCP': 'bool',
};

const operatingSystem: Fields = {
  slug: 'string',
  distro: 'string',
  version: 'string',
  image_tag: 'string',
  os_slug: 'string',
};
const partition: Fields = { label: 'string', number: 'int', size: 'int', start: 'int', 'type_guid TypeGUID': 'string' };
const file: Fields = { path: 'string', contents: 'string', mode: 'int', 'uid UID': 'int', 'gid GID': 'int' };

const storage: Fields = {
  disks: [{ device: 'string', wipe_table: 'bool', partitions: [partition] }],
  raid: [{ name: 'string', level: 'string', devices: ['string'], spare: 'int' }],
  filesystems: [
    {
      mount: {
        device: 'string',
        format: 'string',
        files: [file],
        create: { force: 'bool', options: ['string'] },
        point: 'string',
      },
    },
  ],
  volume_groups: [
    {
      name: 'string',
      physical_volumes: ['string'],
      logical_volumes: [{ name: 'string', size: 'int', tags: ['string'], opts: ['string'] }],
      tags: ['string'],
    },
  ],
};

const metadata: Fields = {
  state: 'string',
  bonding_mode: 'int',
  manufacturer: { 'id ID': 'string', slug: 'string' },
  instance: {
    'id ID': 'string',
    state: 'string',
    hostname: 'string',
    allow_pxe: 'bool',
    rescue: 'bool',
    operating_system: operatingSystem,
    always_pxe: 'bool',
    'ipxe_script_url IpxeScriptURL': 'string',
    ips: [{ ...address, public: 'bool', management: 'bool' }],
    userdata: 'string',
    crypted_root_password: 'string',
    tags: ['string'],
    storage,
    'ssh_keys SSHKeys': ['string'],
    network_ready: 'bool',
  },
  custom: { preinstalled_operating_system_version: operatingSystem, private_subnets: ['string'] },
  facility: { plan_slug: 'string', plan_version_slug: 'string', facility_code: 'string' },
};

const spec: Fields = {
  agentID: 'string',
  auto: { enrollmentEnabled: 'bool' },
  bmcRef: { apiGroup: 'string', kind: 'string', name: 'string' },
  interfaces: [networkInterface],
  references: 'any',
  metadata,
  tinkVersion: 'int',
  disks: [{ device: 'string' }],
  resources: 'any',
  userData: 'string',
  vendorData: 'string',
};

function fieldsOf(shape: Fields): { name: string; goName: string; shape: Shape }[] {
  return Object.entries(shape).map(([names, inner]) => {
    const [name = '', goName = name.replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase())] =
      names.split(' ');
    return { name, goName, shape: inner };
  });
}

export interface Complaints {
  problems: Problem[];
  /** Fields that Tinkerbell does not have. They are kept. */
  unknown: Problem[];
}

function tidy(value: unknown, shape: Shape, path: Path, complaints: Complaints): unknown {
  const wrong = (wanted: string): undefined =>
    void complaints.problems.push({ field: fieldName(path), message: `must be ${wanted}` });
  if (value === null || value === undefined) return undefined;
  if (shape === 'any') return value;
  if (shape === 'string') return typeof value === 'object' ? wrong('text') : String(value);
  if (shape === 'int') return /^-?\d{1,15}(\.0+)?$/.test(String(value)) ? Number(value) : wrong('a whole number');
  if (typeof shape === 'string') return flag.safeParse(value).data ?? wrong('true or false');
  if (Array.isArray(shape)) {
    if (!Array.isArray(value)) return wrong('a list');
    return value
      .map((item, index) => tidy(item, shape[0], [...path, index], complaints))
      .filter((item) => item !== undefined);
  }
  if (!isMapping(value)) return wrong('a mapping');
  const known = new Map(fieldsOf(shape).map((field) => [field.name, field.shape]));
  complaints.unknown.push(...unknownIn(value, fieldName(path), [...known.keys()]));
  const entries = Object.entries(value).map(([name, item]) => [
    name,
    tidy(item, known.get(name) ?? 'any', [...path, name], complaints),
  ]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

/** A Hardware's spec with each value in its Go type, and with no nulls. */
export function tidySpec(value: unknown, complaints: Complaints): object {
  return tidy(value, spec, ['spec'], complaints) ?? {};
}

/** As Go's JSON encoder gives it: in the order of the fields, and without the empty ones. */
function withoutEmpty(value: unknown, shape: Shape): unknown {
  if (typeof shape === 'string' || value === undefined) return value;
  if (Array.isArray(shape)) return (value as unknown[]).map((item) => withoutEmpty(item, shape[0]));
  const known = fieldsOf(shape).map(({ name, shape: inner }) => {
    const item = withoutEmpty(Reflect.get(Object(value), name), inner);
    const isEmpty = inner !== 'bool?' && (!item || (Array.isArray(item) && item.length === 0));
    return [name, isEmpty ? undefined : item];
  });
  return { ...Object.fromEntries(known), ...Object(value), ...Object.fromEntries(known) };
}

function goValue(value: unknown, shape: Shape, type: string): Value {
  if (Array.isArray(shape)) return ((value ?? []) as unknown[]).map((item) => goValue(item, shape[0], type));
  if (shape === 'int') return BigInt((value as number) ?? 0);
  if (typeof shape === 'string') return fromData(value ?? { string: '', bool: false, 'bool?': null, any: null }[shape]);
  if (value === undefined) return null;
  const fields = fieldsOf(shape).map(({ name, goName, shape: inner }): [string, Value] => [
    goName,
    goValue(Reflect.get(Object(value), name), inner, goName),
  ]);
  return new Struct(type, new Map(fields), fromData(withoutEmpty(value, shape), 'exact'));
}

/** `.hardware.spec` */
export function specByYamlNames(value: object): unknown {
  return withoutEmpty(value, spec);
}

/** `.Hardware` */
export function specByGoNames(value: { disks?: { device?: string }[]; metadata?: object }): Struct {
  const all = (goValue({ ...value, metadata: value.metadata ?? {} }, spec, 'Hardware') as Struct).fields;
  const fields: Dict = new Map([['Disks', (value.disks ?? []).map(({ device = '' }) => device)]]);
  for (const name of ['Interfaces', 'UserData', 'Metadata', 'VendorData']) fields.set(name, all.get(name) ?? null);
  return new Struct('Hardware', fields, fields);
}
