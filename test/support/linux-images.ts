import { mkdirSync, readFileSync, statSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { MiB, scratchFile, tool } from './image-files.ts';

export const KERNEL = '6.8.0-31-generic';

/** Paths, and aliases as the kernel's own modules have them. */
const MODULES = {
  e1000e: ['drivers/net/ethernet/intel/e1000e', 'pci:v00008086d000010D3sv*sd*bc*sc*i*'],
  bnxt_en: ['drivers/net/ethernet/broadcom/bnxt', 'pci:v000014E4d000016D7sv*sd*bc*sc*i*'],
  bnx2x: ['drivers/net/ethernet/broadcom/bnx2x', 'pci:v000014E4d0000168Esv*sd*bc*sc*i*'],
  ice: ['drivers/net/ethernet/intel/ice', 'pci:v00008086d0000159Bsv*sd*bc*sc*i*'],
  bonding: ['drivers/net/bonding', 'rtnl-link-bond'],
  megaraid_sas: ['drivers/scsi/megaraid', 'pci:v00001000d00000060sv*sd*bc*sc*i*'],
  sd_mod: ['drivers/scsi', 'scsi:t-0x00*'],
  nvme: ['drivers/nvme/host', 'pci:v*d*sv*sd*bc01sc08i02*'],
  vmd: ['drivers/pci/controller', 'pci:v00008086d000028C0sv*sd*bc*sc*i*'],
  'vfio-pci': ['drivers/vfio/pci', 'pci:v*d*sv*sd*bc*sc*i*'],
};
const FIRMWARE = { bnx2x: 'bnx2x/bnx2x-e2-7.13.21.0.fw', ice: 'intel/ice/ddp/ice.pkg' };

/** A directory with these files. A value `{ to }` is a symbolic link. */
export function treeOf(files, root = scratchFile()) {
  mkdirSync(root, { recursive: true });
  for (const [path, content] of Object.entries(files)) {
    if (content === undefined) continue;
    mkdirSync(dirname(join(root, path)), { recursive: true });
    if (content.to) symlinkSync(content.to, join(root, path));
    else writeFileSync(join(root, path), content);
  }
  return root;
}

export const cpioOf = (files) => tool('sh', ['-c', 'cd "$0" && find . | cpio -o -H newc', treeOf(files)]);

const pathOf = (name) => `kernel/${MODULES[name][0]}/${name}.ko.zst`;
const moduleFiles = (version, names) =>
  Object.fromEntries(
    names.map((name) => [
      `usr/lib/modules/${version}/${pathOf(name)}`,
      tool('zstd', [], `\0license=GPL\0${FIRMWARE[name] ? `firmware=${FIRMWARE[name]}\0` : ''}`),
    ]),
  );

/** A kernel's files. The initramfs is laid out as Ubuntu's: microcode, then the modules, then the compressed rest. */
export function kernelFiles({ version = KERNEL, modules = Object.keys(MODULES), early = modules } = {}) {
  const directory = `usr/lib/modules/${version}`;
  const lines = (line) => modules.map((name) => `${line(name)}\n`).join('');
  const initramfs = [
    cpioOf({ 'kernel/x86/microcode/GenuineIntel.bin': 'microcode' }),
    cpioOf(moduleFiles(version, early.slice(1))),
    tool('zstd', [], cpioOf({ init: '#!/bin/sh', ...moduleFiles(version, early.slice(0, 1)) })),
  ];
  return {
    ...moduleFiles(version, modules),
    [`${directory}/modules.dep`]: lines((name) => `${pathOf(name)}:`),
    [`${directory}/modules.alias`]: lines((name) => `alias ${MODULES[name][1]} ${name.replace('-', '_')}`),
    [`${directory}/modules.builtin`]: 'kernel/drivers/virtio/virtio_pci.ko\nkernel/drivers/block/virtio_blk.ko\n',
    [`boot/vmlinuz-${version}`]: 'kernel',
    [`boot/initrd.img-${version}`]: Buffer.concat(initramfs),
  };
}

/** A library that the linker has marked as needing this x86-64 level. */
function linkedFor(level) {
  const [object, library] = [scratchFile(), scratchFile()];
  tool('as', ['-o', object], '');
  tool('ld', ['-shared', '-z', level === 1 ? 'x86-64-baseline' : `x86-64-v${level}`, '-o', library, object]);
  return readFileSync(library);
}

export function systemFiles({ cpuLevel = 1, kernel = kernelFiles() } = {}) {
  const program = linkedFor(cpuLevel);
  return {
    'etc/os-release': { to: '../usr/lib/os-release' },
    'usr/lib/os-release': 'PRETTY_NAME="Ubuntu 24.04 LTS"\nID=ubuntu\nVERSION_ID="24.04"\n',
    ...Object.fromEntries(['bin', 'lib', 'lib64'].map((name) => [name, { to: `usr/${name}` }])),
    'usr/bin/sh': program,
    'usr/lib64/libc.so.6': program,
    ...kernel,
  };
}

const MAKE = {
  ext4: [6, (path, files) => tool('mke2fs', ['-qFt', 'ext4', '-O', '^has_journal', '-d', treeOf(files), path])],
  btrfs: [128, (path, files) => tool('mkfs.btrfs', ['-qf', '--rootdir', treeOf(files), path])],
  xfs: [320, (path, files) => tool('mkfs.xfs', ['-qfK', '-p', scratchFile(xfsPrototype(files)), path])],
  vfat: [
    2,
    (path, files) => {
      tool('mkfs.fat', [path]);
      tool('mcopy', ['-si', path, `${treeOf(files)}/EFI`, '::']);
    },
  ],
};

/** mkfs.xfs(8), -p */
function xfsPrototype(files) {
  const entriesOf = (prefix) => {
    const below = Object.keys(files).filter((path) => path.startsWith(prefix));
    const names = new Set(below.map((path) => path.slice(prefix.length).split('/')[0]));
    return [...names].flatMap((name) => {
      const content = files[prefix + name];
      if (content === undefined) return [`${name} d--755 0 0`, ...entriesOf(`${prefix}${name}/`), '$'];
      return content.to ? `${name} l--777 0 0 ${content.to}` : `${name} ---644 0 0 ${scratchFile(content)}`;
    });
  };
  return ['unused', '0 0', 'd--755 0 0', ...entriesOf(''), '$', ''].join('\n');
}

export const ESP = ['vfat', { 'EFI/BOOT/BOOTX64.EFI': 'MZ' }];

/** The path of a sparse GPT disk image. Each volume is a filesystem's type and its files. */
export function diskOf(volumes, { bios = true, sectorSize = 512 } = {}) {
  const disk = scratchFile(Buffer.alloc(440, bios ? 0xeb : 0));
  const commands = ['g'];
  let start = 1;
  for (const [type, files] of volumes) {
    const [size, make] = MAKE[type];
    const filesystem = scratchFile('\0');
    truncateSync(filesystem, size * MiB);
    make(filesystem, files);
    tool('dd', [`if=${filesystem}`, `of=${disk}`, 'bs=1M', `seek=${start}`, 'conv=sparse,notrunc']);
    commands.push('n', '', (start * MiB) / sectorSize, `+${statSync(filesystem).size / sectorSize - 1}`);
    start += size;
  }
  truncateSync(disk, (start + 1) * MiB);
  tool('fdisk', ['-b', String(sectorSize), '-W', 'never', disk], `${commands.join('\n')}\nw\n`);
  tool('dd', [`if=${scratchFile(Buffer.alloc(440, bios ? 0xeb : 0))}`, `of=${disk}`, 'conv=notrunc']);
  return disk;
}

export const linuxImage = (system = {}, options = {}) => diskOf([ESP, ['ext4', systemFiles(system)]], options);
