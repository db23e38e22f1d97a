// Disks with the layouts of Flatcar, Fedora CoreOS and Talos, at a fraction of their size, and configs for them.

import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { diskFile, MiB, makeExt4, partitionOf, scratch, tool, tree } from '../worker-agent/disk/fixtures.ts';

const BIOS_BOOT = '21686148-6449-6E6F-744E-656564454649';

export function writeAt(disk: string, offset: number, data: Buffer) {
  const source = `${tree({ data })}/data`;
  tool('dd', [`if=${source}`, `of=${disk}`, 'bs=1M', `seek=${offset}`, 'oflag=seek_bytes', 'conv=notrunc']);
}

/** Makes a filesystem in a file of its own, for the programs that take no offset. */
function fill(disk: string, number: number, make: (file: string) => void) {
  const { offset, bytes } = partitionOf(disk, number);
  const file = diskFile(bytes / MiB);
  make(file);
  tool('dd', [`if=${file}`, `of=${disk}`, 'bs=1M', `seek=${offset / MiB}`, 'conv=notrunc,sparse']);
}

function makeEsp(disk: string, number: number, label: string, paths: string[]) {
  const root = tree(Object.fromEntries(paths.map((path) => [path, 'MZ'])));
  fill(disk, number, (file) => {
    tool('mkfs.fat', ['-n', label, file]);
    tool('sh', ['-c', 'mcopy -s -i "$0" "$1"/* ::', file, root]);
  });
}

const withBootCode = (disk: string) => writeAt(disk, 0, Buffer.alloc(440, 0xeb));

/** As in build_library/disk_layout.json of flatcar/scripts. Older releases have an ext4 OEM and a hybrid MBR. */
export function flatcarImage({ older = false } = {}) {
  const usr = 'type=5DFBF5F4-2848-4BAC-AA5E-0D9A20B745A6';
  const disk = diskFile(
    64,
    `label: gpt
    x1: start=2M, size=4M, type=U, name=EFI-SYSTEM, attrs=LegacyBIOSBootable
    x2: size=2M, type=${BIOS_BOOT}, name=BIOS-BOOT
    x3: size=4M, ${usr}, name=USR-A, attrs="GUID:48,56"
    x4: size=4M, ${usr}, name=USR-B
    x6: size=32M, name=OEM
    x7: size=2M, type=C95DC21A-DF0E-4340-8D7B-26CBFA9A03E0, name=OEM-CONFIG
    x9: size=8M, type=3884DD41-8582-4404-B9A8-E9B84F2DF50E, name=ROOT`.replace(/^ +/gm, ''),
  );
  const grub = ['EFI/boot/bootx64.efi', 'EFI/boot/grubx64.efi'];
  makeEsp(disk, 1, 'EFI-SYSTEM', [...grub, 'flatcar/vmlinuz-a', 'flatcar/first_boot']);
  makeExt4(disk, 3, tree({ 'lib/os-release': 'ID=flatcar\n', 'share/flatcar/etc/passwd': '' }));
  const oem = tree({ 'grub.cfg': '' });
  if (older) makeExt4(disk, 6, oem, '-L', 'OEM');
  else fill(disk, 6, (file) => tool('mkfs.btrfs', ['-q', '--mixed', '-L', 'OEM', '--rootdir', oem, file]));
  const root = tree({ 'etc/.keep': '', 'usr/.keep': '', 'boot/.keep': '' });
  tool('ln', ['-s', 'usr/lib', `${root}/lib`]);
  makeExt4(disk, 9, root, '-L', 'ROOT');
  if (older) tool('sgdisk', ['--hybrid=1:EE', disk]);
  withBootCode(disk);
  return disk;
}

/** As coreos-assembler makes it. The real root is XFS, which cannot be this small. */
export function coreosImage({ hasBooted = false } = {}) {
  const disk = diskFile(
    24,
    `label: gpt\nsize=1M, type=${BIOS_BOOT}, name=BIOS-BOOT\nsize=4M, type=U, name=EFI-SYSTEM\nsize=8M, name=boot\nsize=8M, name=root`,
  );
  makeEsp(disk, 2, 'EFI-SYSTEM', ['EFI/BOOT/BOOTX64.EFI', 'EFI/fedora/shimx64.efi', 'EFI/fedora/grubx64.efi']);
  const boot = {
    'ostree/fedora-coreos-1/vmlinuz-6.17.1': '',
    'loader.1/entries/ostree-1.conf': '',
    'grub2/grub.cfg': '',
  };
  makeExt4(disk, 3, tree({ ...boot, ...(!hasBooted && { 'ignition.firstboot': '' }) }), '-L', 'boot');
  makeExt4(disk, 4, tree({ 'ostree/deploy/fedora-coreos/deploy/1.0/etc/passwd': '', 'boot/.keep': '' }), '-L', 'root');
  withBootCode(disk);
  return disk;
}

const META_BLOCK = 256 * 1024;

/** The first copy of META's tags. It throws unless Talos would accept both copies. */
export function metaOf(disk: string, number: number) {
  const start = partitionOf(disk, number).offset;
  const part = `${scratch()}/meta`;
  tool('dd', [`if=${disk}`, `of=${part}`, 'bs=1M', `skip=${start / MiB}`, 'count=1']);
  const bytes = readFileSync(part);
  const block = bytes.subarray(0, META_BLOCK);
  const unsealed = Buffer.concat([block.subarray(0, -36), Buffer.alloc(32), Buffer.from('a5b4c3d2', 'hex')]);
  const ending = `${createHash('sha256').update(unsealed).digest('hex')}a5b4c3d2`;
  const isWhole = block.toString('hex', 0, 4) === '5a4b3c2d' && block.toString('hex', META_BLOCK - 36) === ending;
  if (!isWhole || !block.equals(bytes.subarray(META_BLOCK, 2 * META_BLOCK))) throw new Error('META is damaged');
  const tags: Record<number, string> = {};
  for (let at = 4; block.readUInt32BE(at); at += 8 + block.readUInt32BE(at + 4))
    tags[block.readUInt32BE(at)] = block.toString('utf8', at + 8, at + 8 + block.readUInt32BE(at + 4));
  return tags;
}

/** As Talos's imager makes it: with both boot loaders, or for Secure Boot with only systemd-boot and a UKI. */
export function talosImage({ onlyUki = false, metaMiB = 1 } = {}) {
  const grub = onlyUki ? '' : `size=1M, type=${BIOS_BOOT}, name=BIOS\nsize=4M, name=BOOT\n`;
  const disk = diskFile(16, `label: gpt\nsize=4M, type=U, name=EFI\n${grub}size=${metaMiB}M, name=META`);
  makeEsp(disk, 1, 'EFI', ['EFI/boot/BOOTX64.efi', 'EFI/Linux/Talos-v1.12.6.efi', 'loader/loader.conf']);
  if (onlyUki) return disk;
  makeExt4(disk, 3, tree({ 'A/vmlinuz': '', 'A/initramfs.xz': '', 'grub/grub.cfg': '' }), '-L', 'BOOT');
  withBootCode(disk);
  const block = Buffer.alloc(META_BLOCK);
  block.write(`5a4b3c2d0000001100000009${Buffer.from('dual-boot').toString('hex')}`, 'hex');
  block.write('a5b4c3d2', META_BLOCK - 4, 'hex');
  createHash('sha256')
    .update(block)
    .digest()
    .copy(block, META_BLOCK - 36);
  writeAt(disk, partitionOf(disk, 4).offset, Buffer.concat([block, block]));
  return disk;
}

/** A file of a partition, read by GRUB's filesystem code. */
export const fileOn = (disk: string, number: number, path: string) =>
  tool('grub-fstest', [disk, 'cat', `(loop0,gpt${number})${path}`]);

/** An Ed25519 certificate, as Talos's are. With no `issuer` it signs itself. */
export function certificate(subject: string, issuer?: { cert: string; key: string }) {
  const home = tree({ 'ca.crt': issuer?.cert ?? '', 'ca.key': issuer?.key ?? '' });
  const signing = issuer ? ['-CA', `${home}/ca.crt`, '-CAkey', `${home}/ca.key`] : [];
  const request = ['req', '-x509', '-newkey', 'ed25519', '-noenc', '-keyout', `${home}/key`, '-subj', subject];
  return { cert: tool('openssl', [...request, ...signing]), key: readFileSync(`${home}/key`, 'utf8') };
}

export const TALOS_TOKEN = 'q7x2kp.0123456789abcdef';

/** In the form that talosctl writes. */
export const talosConfig = (ca: { cert: string }) => `version: v1alpha1 # The schema.
machine:
    type: worker
    token: ${TALOS_TOKEN}
    ca:
        crt: ${btoa(ca.cert)}
        key: ""
    network: {}
    # # interfaces: an example
    install:
        disk: /dev/sda
cluster:
    controlPlane:
        endpoint: https://192.0.2.10:6443
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: stable
`;

export const BONDED = [
  { name: 'left', mac: '52:54:0b:00:00:01' },
  { name: 'right', mac: '52:54:0b:00:00:02' },
  {
    name: 'bond0',
    bond: { members: ['left', 'right'], mode: '802.3ad', lacpRate: 'fast', hashPolicy: 'layer3+4' },
    address: '192.0.2.7/32',
    gateway: '192.0.2.1',
    nameservers: ['192.0.2.53'],
    search: ['lab.example'],
    mtu: 9000,
  },
  {
    name: 'storage',
    vlan: { id: 20, link: 'bond0' },
    address: '2001:db8::7/64',
    routes: [{ to: '2001:db8:1::/48', via: '2001:db8::1', metric: 7 }],
  },
  { mac: '52:54:0b:00:00:03' },
];

const decoded = (url: string) => Buffer.from(url.replace('data:;base64,', ''), 'base64').toString();

/** The user's config, and the files by path, in a config of Ingot's. */
export function unwrap(text: string) {
  const { ignition, storage, systemd } = JSON.parse(text);
  const files = Object.fromEntries(storage.files.map(({ path, contents }) => [path, decoded(contents.source)]));
  return { merged: decoded(ignition.config.merge[0].source), files, units: systemd?.units };
}
