// The fields of Tinkerbell's Hardware resource, with their Go names and types.

export const API_VERSION = 'tinkerbell.org/v1alpha1';

/** A Go type. A `bool?` is a pointer, as is every struct outside a list. An `any` is kept unchecked. */
export type Shape = 'string' | 'int' | 'bool' | 'bool?' | 'any' | [Shape] | Fields;
/** A key is `yaml_name GoName`. The Go name is left out if it is the YAML name in CamelCase. */
export interface Fields {
  [names: string]: Shape;
}

const address = { address: 'string', netmask: 'string', gateway: 'string', family: 'int' } satisfies Fields;

const networkInterface = {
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
} satisfies Fields;

const operatingSystem = {
  slug: 'string',
  distro: 'string',
  version: 'string',
  image_tag: 'string',
  os_slug: 'string',
} satisfies Fields;
const partition = {
  label: 'string',
  number: 'int',
  size: 'int',
  start: 'int',
  'type_guid TypeGUID': 'string',
} satisfies Fields;
const file = { path: 'string', contents: 'string', mode: 'int', 'uid UID': 'int', 'gid GID': 'int' } satisfies Fields;

const storage = {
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
} satisfies Fields;

const metadata = {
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
} satisfies Fields;

export const SPEC = {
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
} satisfies Fields;

type Scalars = { string: string; int: number; bool: boolean; 'bool?': boolean; any: unknown };

/** The TypeScript type of the YAML that has this shape. */
type Data<S> = S extends keyof Scalars
  ? Scalars[S]
  : S extends [infer Item]
    ? Data<Item>[]
    : { [Names in keyof S as Names extends `${infer Name} ${string}` ? Name : Names]?: Data<S[Names]> };

export type Address = Data<typeof address> & { public?: boolean };
export type Interface = Data<typeof networkInterface>;
export type Storage = Data<typeof storage>;
export type ResourceSpec = Data<typeof SPEC>;

/** What a Hardware record keeps under `spec.tinkerbell`. */
export interface Resource {
  metadata?: { namespace?: string; annotations?: unknown };
  spec: ResourceSpec;
}
