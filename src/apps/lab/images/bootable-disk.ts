import { mkdir, open, readFile, rm, truncate, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { run } from '../../../../worker-agent/os/command.ts';
import { kernelVersion } from '../../../../worker-agent/os/drivers.ts';
import { cpioArchive } from '../../../imaging/cpio.ts';

export const grubPackages = ['grub-common', 'grub-pc-bin', 'grub-efi-amd64-bin'];

const biosSector = 512;
const mebibyte = 2 ** 20;
// Numbered as in Debian's own cloud images. The root partition comes last, so that it can grow.
const biosBoot = { number: 14, start: mebibyte, size: mebibyte };
const efiSystem = { number: 15, start: 2 * mebibyte, size: 14 * mebibyte };
const rootStart = 16 * mebibyte;

export interface DiskContents {
  /** Becomes the root filesystem, and has the kernel in /boot. */
  root: string;
  /** A system with `grubPackages`, busybox and the kernel's modules. */
  tools: string;
  /** The modules with which the initramfs reaches its disk. Those for virtio and NVMe by default. */
  diskDrivers?: string[];
  /** The other modules that it loads, besides those for the root filesystem. */
  drivers: string[];
  /** The script that the initramfs then runs. Its command `find_root` waits for the root device and prints it. */
  init: string;
  sizeMiB: number;
  /** Of the disk that it is for. 512 by default, and only that boots under a BIOS. */
  sectorSize?: 512 | 4096;
  /** The kernel's console. `ttyS0` by default. */
  serialPort?: string;
}

async function writeAt(file: string, offset: number, data: Buffer): Promise<void> {
  const handle = await open(file, 'r+');
  await handle.write(data, 0, data.length, offset).finally(() => handle.close());
}

async function grubImage(tools: string, format: string, modules: string[]): Promise<string> {
  const output = `/tmp/grub-${format}`;
  const all = ['part_gpt', 'ext2', 'normal', 'linux', ...modules];
  await run('chroot', [tools, 'grub-mkimage', '-O', format, '-o', output, '-p', '(,gpt1)/boot/grub', ...all]);
  return join(tools, output);
}

/** What grub-bios-setup does, without a block device: each stage is told the sector of the next. */
async function installBiosGrub(disk: string, tools: string): Promise<void> {
  const boot = await readFile(join(tools, 'usr/lib/grub/i386-pc/boot.img'));
  const core = await readFile(await grubImage(tools, 'i386-pc', ['biosdisk']));
  boot.writeBigUInt64LE(BigInt(biosBoot.start / biosSector), 0x5c);
  core.writeBigUInt64LE(BigInt(biosBoot.start / biosSector + 1), 0x1f4);
  // The partition table follows the first 440 bytes.
  await writeAt(disk, 0, boot.subarray(0, 440));
  await writeAt(disk, biosBoot.start, core);
}

async function installEfiGrub(disk: string, tools: string, sectorSize: number): Promise<void> {
  const filesystem = join(tools, 'tmp/efi.fat');
  await run('mkfs.fat', ['-n', 'EFI', '-S', String(sectorSize), '-C', filesystem, String(efiSystem.size / 1024)]);
  const volume = ['-i', filesystem];
  await run('mmd', [...volume, '::EFI', '::EFI/BOOT']);
  await run('mcopy', [...volume, await grubImage(tools, 'x86_64-efi', []), '::EFI/BOOT/BOOTX64.EFI']);
  await writeAt(disk, efiSystem.start, await readFile(filesystem));
}

const INIT_PREAMBLE = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /root
mount -t devtmpfs dev /dev
mount -t proc proc /proc
for module in /modules/*/*; do insmod "$module"; done
find_root() { until findfs LABEL=root 2>/dev/null; do sleep 0.2; done; }
`;

/** Only busybox, a few modules and one script: under emulation, Debian's own initramfs is many times slower. */
async function initramfs(contents: DiskContents, version: string): Promise<Buffer> {
  const { tools, diskDrivers = ['virtio_blk', 'nvme'], drivers, init } = contents;
  const names = [...diskDrivers, 'crc32c_generic', 'ext4', ...drivers];
  const loadOrder = await run('modprobe', ['-d', tools, '-S', version, '--show-depends', '--all', ...names]);
  const files = [
    { path: 'init', data: Buffer.from(INIT_PREAMBLE + init), executable: true },
    { path: 'bin/busybox', data: await readFile(join(tools, 'usr/bin/busybox')), executable: true },
  ];
  for (const path of new Set(loadOrder.match(/(?<=^insmod )\S+/gm)))
    files.push({
      path: `modules/${100 + files.length}/${basename(path)}`,
      data: await readFile(path),
      executable: false,
    });
  return cpioArchive(files);
}

function grubConfig(version: string, serialPort: string): string {
  // These protections cost seconds under emulation, and a lab does not need them.
  const shortcuts = 'mitigations=off norandmaps cryptomgr.notests init_on_alloc=0 audit=0 apparmor=0';
  // QEMU 7.2's emulation sometimes causes a double fault in the kernel. The next boot then works.
  const recovery = 'panic=5';
  return `set timeout=0
menuentry 'Linux ${version}' {
  linux /boot/vmlinuz-${version} root=LABEL=root rw console=${serialPort},115200 quiet ${shortcuts} ${recovery}
  initrd /boot/initrd.img-${version}
}
`;
}

/** Writes a GPT disk image that boots under both BIOS and UEFI. Nothing is mounted. */
export async function writeBootableDisk(disk: string, contents: DiskContents): Promise<void> {
  const { root, tools, sizeMiB, sectorSize = 512, serialPort = 'ttyS0' } = contents;
  const version = await kernelVersion(tools);
  const rootSize = (sizeMiB - 1) * mebibyte - rootStart;
  await mkdir(join(root, 'boot/grub'), { recursive: true });
  await writeFile(join(root, 'boot/grub/grub.cfg'), grubConfig(version, serialPort));
  await writeFile(join(root, `boot/initrd.img-${version}`), await initramfs(contents, version));
  await writeFile(disk, '');
  await truncate(disk, sizeMiB * mebibyte);
  const partitions = [
    { number: 1, start: rootStart, size: rootSize, type: '4F68BCE3-E8CD-4DB1-96E7-FBCAF984B709' },
    { ...biosBoot, type: '21686148-6449-6E6F-744E-656564454649' },
    { ...efiSystem, type: 'C12A7328-F81F-11D2-BA4B-00A0C93EC93B' },
  ].map(
    ({ number, start, size, type }) =>
      `${disk}${number}: start=${start / sectorSize}, size=${size / sectorSize}, type=${type}`,
  );
  // Before util-linux 2.41, only fdisk can be told a file's sector size. Its command `I` reads a script of sfdisk's.
  const script = join(tools, 'tmp/partitions');
  await mkdir(dirname(script), { recursive: true });
  await writeFile(script, ['label: gpt', ...partitions, ''].join('\n'));
  await run('fdisk', ['--sector-size', String(sectorSize), disk], { input: `I\n${script}\nw\n` });
  await rm(script);
  const options = ['-Fq', '-t', 'ext4', '-b', '4096', '-E', `offset=${rootStart},nodiscard,lazy_journal_init`];
  await run('mke2fs', [...options, '-L', 'root', '-d', root, disk, `${rootSize / 1024}k`]);
  if (sectorSize === biosSector) await installBiosGrub(disk, tools);
  await installEfiGrub(disk, tools, sectorSize);
}
