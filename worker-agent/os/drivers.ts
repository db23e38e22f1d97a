import { existsSync } from 'node:fs';
import { readdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { moduleName } from '../../src/contract/protocol/kernel-names.ts';
import { IngotError } from '../../src/contract/schema/errors.ts';
import { lines, run } from './command.ts';

const FIRMWARE = 'bnx2 bnx2x cavium intel-misc misc-nonfree myricom netronome qlogic realtek'.split(' ');

/** The kernel, and the firmware that must be as new as its drivers. */
export function kernelPackages(architecture: string): string[] {
  return [`linux-image-${architecture}`, ...FIRMWARE.map((name) => `firmware-${name}`)];
}

/** Paths under the kernel's module directory. The modules that these depend on are included too. */
const INCLUDED = [
  // Wired networks
  /^drivers\/net\/(ethernet|phy|usb|hyperv|vmxnet3|bonding|virtio_net|xen-netfront)\b/,
  /^net\/8021q\//,
  // Disks, and Intel's VMD, through which some NVMe drives are attached
  /^drivers\/(scsi|ata|md|nvme\/host\/nvme\.ko|message\/fusion\/mpt(sas|spi)|mmc\/(core|host\/sdhci)|pci\/controller)\b/,
  /^drivers\/block\/(loop|virtio_blk|xen-blkfront|mtip32xx)\b/,
  // USB, the keyboard, the BMC and a virtual machine's source of randomness
  /^drivers\/(usb\/(host|storage\/(usb-storage|uas))|hid\/(usbhid\/usbhid|hid-generic)|char\/(ipmi|hw_random\/virtio))\b/,
  // The I2C controllers of servers, behind which a BMC with SSIF is attached
  /^drivers\/i2c\/busses\/i2c-(i801|piix4|ismt|designware|xgene|thunderx|xlp9xx|tegra|hisi)\b/,
  // The buses through which an Arm board reaches those devices
  /^drivers\/(virtio\/virtio_(mmio|pci)|net\/mdio\/|usb\/dwc3\/dwc3\.ko)/,
  // Filesystems, and the character sets and algorithms that the kernel loads by name
  /^fs\/(ext4|xfs|btrfs|fat|isofs|overlayfs|efivarfs|nls\/nls_(cp437|ascii|utf8))\b/,
  /^(arch\/\w+\/)?crypto\/(crc|xxhash|blake2b|xts|ecb|aes)/,
];

const EXCLUDED = [
  // Fibre Channel and iSCSI lead to shared disks, which may hold other machines' data.
  /^drivers\/scsi\/(lpfc|qla2xxx|qla4xxx|bfa|fnic|snic|elx|csiostor|qed[fi]|bnx2(i|fc)|be2iscsi|cxgbi|fcoe|libfc)\//,
  /^drivers\/scsi\/(.*iscsi|scsi_debug|st\.|ch\.|pcmcia\/)/,
  // Switch chips, and cards from before gigabit Ethernet
  /^drivers\/net\/ethernet\/(mellanox\/mlxsw|3com|8390|adaptec|dec|fujitsu|natsemi|packetengines|silan|smsc|xircom)\//,
  /^drivers\/md\/(bcache\/|dm-vdo\/|md-cluster)/,
];

export async function kernelVersion(tree: string): Promise<string> {
  const [version] = await readdir(join(tree, 'usr/lib/modules'));
  if (!version) throw new IngotError('failed', "Debian's kernel package holds no modules");
  return version;
}

/** Newer packages keep the kernel beside its modules, and leave /boot to their install scripts. */
export async function kernelFile(tree: string): Promise<string> {
  const version = await kernelVersion(tree);
  const besideModules = join(tree, 'usr/lib/modules', version, 'vmlinuz');
  return existsSync(besideModules) ? besideModules : join(tree, `boot/vmlinuz-${version}`);
}

async function moduleField(tree: string, field: string, paths: string[]): Promise<string[]> {
  return lines(await run('modinfo', ['-F', field, ...paths], { cwd: tree }));
}

/** The modules that `isWanted` picks by their path under `kernel/`, and all that they depend on. */
export async function selectModules(tree: string, isWanted: (path: string) => boolean): Promise<string[]> {
  const directory = join('usr/lib/modules', await kernelVersion(tree), 'kernel');
  const all = (await readdir(join(tree, directory), { recursive: true })).filter((path) => path.includes('.ko')).sort();
  const selected: string[] = [];
  for (let next = all.filter(isWanted); next.length > 0; ) {
    selected.push(...next);
    const needed = (await moduleField(join(tree, directory), 'depends', next)).flatMap((line) => line.split(','));
    const names = new Set(needed.map(moduleName));
    next = all.filter((path) => names.has(moduleName(path)) && !selected.includes(path));
  }
  return selected.map((path) => join(directory, path));
}

/** Netronome's firmware comes in several kinds, and Debian links only some cards' names to the plain NIC's. */
async function linkNetronome(tree: string): Promise<void> {
  const directory = join(tree, 'usr/lib/firmware/netronome');
  for (const name of await readdir(join(directory, 'nic')))
    if (!existsSync(join(directory, name))) await symlink(join('nic', name), join(directory, name));
}

/** The modules of the boot image and the firmware that they need, as paths in a tree of unpacked packages. */
export async function driverFiles(tree: string, extraModules: string[]): Promise<string[]> {
  const modules = await selectModules(
    tree,
    (path) =>
      extraModules.includes(moduleName(path)) ||
      (INCLUDED.some((pattern) => pattern.test(path)) && !EXCLUDED.some((pattern) => pattern.test(path))),
  );
  await linkNetronome(tree);
  const firmware = (await moduleField(tree, 'firmware', modules)).map((name) => join('usr/lib/firmware', name));
  return [...modules, ...firmware.filter((path) => existsSync(join(tree, path)))];
}
