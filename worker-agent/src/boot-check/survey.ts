import { existsSync } from 'node:fs';
import { readlink, realpath } from 'node:fs/promises';
import { machine, networkInterfaces } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { moduleName } from '../../../src/contract/protocol/kernel-names.ts';
import { attribute, entries } from '../system/sysfs.ts';

/** A device that needs a driver, and the one that the agent's kernel gave it. */
export interface Device {
  /** For people: `PCI device 0000:3b:00.0 (14e4:16d7)`. */
  description: string;
  modalias: string;
  driver: string;
}

export interface Port {
  name: string;
  mac: string;
  /** The agent reaches the server through it. */
  isInUse: boolean;
  devices: Device[];
}

/** What an image must support to come up on this machine. */
export interface Survey {
  arch: string;
  cpuModel: string;
  cpuLevel?: number;
  /** Absent on a board whose firmware can start more than one kind of loader. */
  firmware?: 'bios' | 'uefi';
  ports: Port[];
  /** The devices between the processor and a disk such as /dev/sda. */
  devicesOf(disk: string): Promise<Device[]>;
}

/** What x86-64-v2, v3 and v4 add, in the words of /proc/cpuinfo (x86-64 psABI, "Micro-Architecture Levels"). */
const CPU_LEVELS = [
  'cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3',
  'avx avx2 bmi1 bmi2 f16c fma abm movbe xsave',
  'avx512f avx512bw avx512cd avx512dq avx512vl',
];

function cpuLevelOf(flags: string[]): number {
  const lacking = CPU_LEVELS.findIndex((level) => level.split(' ').some((flag) => !flags.includes(flag)));
  return 1 + (lacking < 0 ? CPU_LEVELS.length : lacking);
}

async function deviceAt(directory: string): Promise<Device | undefined> {
  const uevent = await attribute(`${directory}/uevent`);
  const field = (key: string): string | undefined => new RegExp(`^${key}=(.+)$`, 'm').exec(uevent)?.[1];
  const [modalias, driver, id] = [field('MODALIAS'), field('DRIVER'), field('PCI_ID')];
  // A PCI bridge, which is of class 06, works without a driver.
  if (!modalias || !driver || /^pci:.*bc06/.test(modalias)) return undefined;
  const name = basename(directory);
  return {
    description: id ? `PCI device ${name} (${id.toLowerCase()})` : `${modalias.split(':', 1)} device ${name}`,
    modalias,
    // A driver that is built into the kernel may have no such link, and MMC's never has.
    driver: moduleName(await readlink(`${directory}/driver/module`).catch(() => driver.replace('mmcblk', 'mmc_block'))),
  };
}

/** From the device itself up to the root bus. */
async function devicesAbove(link: string): Promise<Device[]> {
  let directory = await realpath(link).catch(() => '/');
  // A drive that could have two paths belongs to a virtual device, which links to its controllers.
  if (directory.includes('/nvme-subsystem/')) {
    const controller = (await entries(directory)).find((name) => /^nvme\d+$/.test(name));
    if (controller) directory = await realpath(join(directory, controller));
  }
  const devices: Device[] = [];
  for (; directory.includes('/devices/'); directory = dirname(directory)) {
    const device = await deviceAt(directory);
    if (device) devices.push(device);
  }
  return devices;
}

function macsWithAddress(): string[] {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return addresses.filter(({ address }) => !/^(fe80:|169\.254\.)/.test(address)).map(({ mac }) => mac);
}

/** Reads the sys and proc under `root`. */
export async function surveyMachine(root = '', arch = machine(), macsInUse = macsWithAddress()): Promise<Survey> {
  const ports: Port[] = [];
  for (const name of await entries(`${root}/sys/class/net`)) {
    const mac = await attribute(`${root}/sys/class/net/${name}/address`);
    const devices = await devicesAbove(`${root}/sys/class/net/${name}/device`);
    if (devices.length > 0) ports.push({ name, mac, isInUse: macsInUse.includes(mac), devices });
  }
  const cpuinfo = await attribute(`${root}/proc/cpuinfo`);
  const cpu = (key: string): string | undefined => new RegExp(`^${key}\\s*: (.*)$`, 'm').exec(cpuinfo)?.[1];
  const flags = cpu('flags')?.split(' ');
  const has = (name: string): boolean => existsSync(`${root}/sys/firmware/${name}`);
  return {
    arch,
    cpuModel: cpu('model name') ?? arch,
    cpuLevel: flags && cpuLevelOf(flags),
    // U-Boot, which passes a device tree, also reads extlinux.conf and boot scripts.
    firmware: has('devicetree/base') && !has('acpi') ? undefined : has('efi') ? 'uefi' : 'bios',
    ports,
    devicesOf: (disk) => devicesAbove(`${root}/sys/block/${disk.replace('/dev/', '').replaceAll('/', '!')}/device`),
  };
}
