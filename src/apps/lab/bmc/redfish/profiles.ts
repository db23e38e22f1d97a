import type { Drive, Profile } from './profile.ts';

// The layouts of idrac9, ilo5, xcc, supermicro and gb200 are those of real BMCs' answers. How they take a change, and
// the other variants, follow the sources and bug reports of sushy, Ironic, bmclib, bmcweb, libredfish, Ansible and Dell's
// scripts. Times are shortened, and the session limits other than Dell's are examples.

const RESETS = ['On', 'ForceOff', 'GracefulShutdown', 'ForceRestart', 'GracefulRestart', 'Nmi'];
const TARGETS = ['None', 'Pxe', 'Hdd', 'Cd', 'BiosSetup'];
const CD = ['CD', 'DVD'];
const ANY_MEDIA = [...CD, 'Floppy', 'USBStick'];
const FULL: [number, string] = [503, 'SessionLimitExceeded'];

const numbered = (count: number, prefix = ''): string[] =>
  Array.from({ length: count }, (_, at) => `${prefix}${at + 1}`);
const drives = (ids: string[], types: string[], isLocal = false): Drive[] => ids.map((id) => ({ id, types, isLocal }));

/** No vendor's: one system, one drive, and Basic login. */
export const PLAIN: Profile = {
  system: { id: 'node' },
  resets: ['On', 'ForceOff', 'GracefulShutdown', 'ForceRestart'],
  boot: { targets: TARGETS },
  media: { under: 'system', drives: drives(['CD'], CD) },
};

const idrac9 = {
  vendor: 'Dell',
  system: { id: 'System.Embedded.1', manufacturer: 'Dell Inc.', model: 'PowerEdge R750' },
  manager: { id: 'iDRAC.Embedded.1', model: '15G Monolithic', firmware: '6.00.30.00' },
  pageSize: 50,
  resets: [...RESETS, 'PushPowerButton', 'PowerCycle'],
  boot: { targets: [...TARGETS, 'Floppy', 'Utilities', 'UefiTarget', 'SDCard', 'UefiHttp'] },
  media: { under: 'system', drives: drives(numbered(2), [...CD, 'USBStick']), ejectMs: 30 },
  accounts: { own: '2', slots: numbered(16), forcedChange: 'dell' },
  sessions: { limit: 8, whenFull: [503, 'IDRAC.2.4.RAC0218'] },
  dellImport: 'EID_674_Manager',
} satisfies Profile;

const oldIdrac9 = {
  ...idrac9,
  system: { ...idrac9.system, model: 'PowerEdge R640' },
  manager: { ...idrac9.manager, model: '14G Monolithic', firmware: '4.40.00.00' },
  boot: { ...idrac9.boot, virtualCd: 'dell-import' },
  media: { under: 'manager', drives: [...drives(['RemovableDisk'], ['USBStick']), ...drives(['CD'], CD)], ejectMs: 30 },
} satisfies Profile;

const idrac8 = {
  ...oldIdrac9,
  vendor: undefined,
  system: { ...idrac9.system, model: 'PowerEdge R630' },
  manager: { ...idrac9.manager, model: '13G Monolithic', firmware: '2.83.83.83' },
  boot: { ...oldIdrac9.boot, mode: 'refused-with-200' },
  accounts: { own: '2', slots: numbered(16) },
} satisfies Profile;

const idrac10 = {
  ...idrac9,
  system: { ...idrac9.system, model: 'PowerEdge R770' },
  manager: { ...idrac9.manager, model: '17G Monolithic', firmware: '1.30.10.50' },
  boot: { ...oldIdrac9.boot, writtenAt: 'Settings' },
  sessions: { ...idrac9.sessions, basic: 'unadvertised' },
  dellImport: 'OemManager',
} satisfies Profile;

const ilo5 = {
  vendor: 'HPE',
  system: { id: '1', manufacturer: 'HPE', model: 'ProLiant DL385 Gen10 Plus v2' },
  manager: { id: '1', model: 'iLO 5', firmware: 'iLO 5 v2.72' },
  etags: 'weak',
  resets: [...RESETS, 'PushPowerButton'],
  boot: { targets: [...TARGETS, 'Usb', 'Utilities', 'Diags', 'UefiShell', 'UefiHttp'], isLockedDuringPost: true },
  media: { under: 'manager', drives: [...drives(['1'], ['Floppy', 'USBStick']), ...drives(['2'], CD)] },
  accounts: { own: '2', slots: numbered(2) },
  sessions: { limit: 10, whenFull: [400, 'CreateLimitReachedForResource'] },
} satisfies Profile;

const oldIlo5 = {
  ...ilo5,
  system: { ...ilo5.system, model: 'ProLiant DL380 Gen10' },
  manager: { ...ilo5.manager, firmware: 'iLO 5 v2.30' },
  boot: { ...ilo5.boot, mode: 'refused' },
} satisfies Profile;

const ilo4 = {
  ...oldIlo5,
  vendor: undefined,
  system: { ...ilo5.system, model: 'ProLiant DL380 Gen9' },
  manager: { id: '1', model: 'iLO 4', firmware: 'iLO 4 v2.80' },
  media: { ...ilo5.media, patch: 'image-only' },
} satisfies Profile;

const [external, remote, stored] = [
  drives(numbered(4, 'EXT'), ANY_MEDIA),
  drives(numbered(4, 'Remote'), ANY_MEDIA, true),
  drives(numbered(2, 'RDOC'), ANY_MEDIA, true),
];

const xcc = {
  vendor: 'Lenovo',
  system: { id: '1', manufacturer: 'Lenovo', model: 'ThinkSystem SR670 V2' },
  manager: { id: '1', model: 'Lenovo XClarity Controller', firmware: 'TGBT42S 2.83 2023-07-05' },
  resets: [...RESETS, 'ForceOn'],
  boot: { targets: [...TARGETS, 'Usb', 'Diags', 'UefiTarget'], hasPendingOrder: true },
  media: { under: 'system', drives: [...external, ...remote, ...stored], patch: 'with-inserted' },
  accounts: { own: '1', slots: numbered(12) },
  sessions: { limit: 16, whenFull: FULL },
} satisfies Profile;

const oldXcc = {
  ...xcc,
  system: { ...xcc.system, model: 'ThinkSystem SD530' },
  manager: { ...xcc.manager, firmware: '2.50' },
  media: { ...xcc.media, under: 'manager', drives: [...stored, ...external, ...remote] },
} satisfies Profile;

const supermicro = {
  system: { id: '1', manufacturer: 'Supermicro', model: 'SYS-821GE-TNHR' },
  manager: { id: '1', model: 'ASPEED', firmware: '11.01.01' },
  taskMs: 20,
  resets: [...RESETS, 'ForceOn', 'PowerCycle'],
  listsResetsInActionInfo: true,
  boot: { targets: [...TARGETS, 'Floppy', 'Usb', 'UsbCd', 'UefiHttp'], virtualCd: 'UsbCd', mode: 'reverts' },
  media: { under: 'manager', drives: drives(numbered(3, 'VirtualMedia'), ANY_MEDIA), keepsLastImage: true },
  accounts: { own: '2', slots: numbered(2) },
  sessions: { limit: 16, whenFull: FULL },
} satisfies Profile;

const supermicroX11 = {
  ...supermicro,
  system: { ...supermicro.system, model: 'X11SDV-4C-TLN2F' },
  manager: { ...supermicro.manager, firmware: '01.73.06' },
  taskMs: undefined,
  listsResetsInActionInfo: false,
  media: { ...supermicro.media, refuses: ['Inserted', 'WriteProtected'] },
} satisfies Profile;

const gb200 = {
  vendor: 'NVIDIA',
  system: { id: 'System_0' },
  manager: { id: 'BMC_0', model: 'OpenBmc', firmware: 'GB200Nvl-24.12-8' },
  baseboard: 'standby-power',
  resets: [...RESETS, 'ForceOn', 'PowerCycle'],
  listsResetsInActionInfo: true,
  boot: { targets: [...TARGETS, 'Diags', 'Usb'], mode: 'absent', writtenAt: 'Settings' },
  media: { under: 'manager', drives: drives(['USB2', 'USB1'], ['CD', 'USBStick']) },
  accounts: {},
  sessions: { limit: 64, whenFull: FULL, hasContext: true },
} satisfies Profile;

/** Stock OpenBMC, on a site that has switched Basic login off. */
const openbmc = {
  ...gb200,
  vendor: 'OpenBMC',
  system: { id: 'system' },
  manager: { id: 'bmc', model: 'OpenBmc', firmware: '2.16.0' },
  baseboard: undefined,
  boot: { targets: gb200.boot.targets },
  sessions: { ...gb200.sessions, basic: 'disabled' },
} satisfies Profile;

const dgxH100 = {
  vendor: 'AMI',
  system: { id: 'DGX', manufacturer: 'NVIDIA', model: 'DGXH100' },
  manager: { id: 'BMC', model: 'AST2600', firmware: '24.01.05' },
  baseboard: 'host-power',
  etags: 'required',
  resets: RESETS,
  boot: { targets: TARGETS, mode: 'required', writtenAt: 'SD' },
  media: { under: 'manager', drives: drives(['CD1'], CD), requires: ['TransferProtocolType', 'UserName'] },
  accounts: { own: '2', slots: numbered(2) },
  sessions: { limit: 16, whenFull: FULL },
} satisfies Profile;

export const PROFILES = {
  idrac8,
  oldIdrac9,
  idrac9,
  idrac10,
  ilo4,
  oldIlo5,
  ilo5,
  oldXcc,
  xcc,
  supermicroX11,
  supermicro,
  openbmc,
  gb200,
  dgxH100,
} satisfies Record<string, Profile>;
