import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { inspectImage } from '../../src/imaging/inspect/inspect.ts';
import { MiB, partitionedImage, scratchFile, tool } from '../support/image-files.ts';
import { cpioOf, diskOf, ESP, KERNEL, kernelFiles, linuxImage, systemFiles } from '../support/linux-images.ts';

const inspect = (path) => inspectImage(path, new AbortController().signal);
const kernel = kernelFiles({ early: ['nvme', 'sd_mod'] });
const files = systemFiles({ kernel });
const inspectWith = (changes) => inspect(diskOf([['ext4', { ...files, ...changes }]]));
const namesOf = ({ drivers }, where = (_) => true) => drivers.modules.filter(where).map(({ name }) => name);
const moved = (from, to) =>
  Object.fromEntries(
    Object.entries(files).flatMap(([path, content]) =>
      path.startsWith(from) ? [[to + path.slice(from.length), content]] : [],
    ),
  );
const withoutBoot = Object.fromEntries(Object.entries(files).filter(([path]) => !path.startsWith('boot/')));

test.each([
  ['ext4', () => diskOf([ESP, ['ext4', files]]), 512],
  ['ext4 for a disk with 4096-byte sectors', () => diskOf([ESP, ['ext4', files]], { sectorSize: 4096 }), 4096],
  ['XFS with a /boot of its own', () => diskOf([ESP, ['ext4', moved('boot/', '')], ['xfs', withoutBoot]]), 512],
  ["btrfs, under Ubuntu's @", () => diskOf([ESP, ['btrfs', moved('', '@/')]]), 512],
])('an image on %s is read', async (_, make, sectorSize) => {
  const facts = await inspect(make());
  expect(facts.sectorSize).toBe(sectorSize);
  expect(facts.system).toEqual({
    ...{ name: 'Ubuntu 24.04 LTS', release: 'ubuntu-24.04', kernel: KERNEL },
    ...{ arch: 'x86_64', cpuLevel: 1, firmware: ['bios', 'uefi'] },
  });
  expect(facts.drivers.builtIn).toEqual(['virtio_pci', 'virtio_blk']);
  expect(facts.drivers.modules).toContainEqual({
    name: 'e1000e',
    aliases: ['pci:v00008086d000010D3sv*sd*bc*sc*i*'],
    inInitramfs: false,
  });
  expect(namesOf(facts, ({ inInitramfs }) => inInitramfs).sort()).toEqual(['nvme', 'sd_mod']);
  // It matches every PCI device, and drives none.
  expect(namesOf(facts)).not.toContain('vfio_pci');
});

test('the boot modes and the processor level are those of the image', async () => {
  expect((await inspect(linuxImage({ kernel, cpuLevel: 3 }, { bios: false }))).system).toMatchObject({
    firmware: ['uefi'],
    cpuLevel: 3,
  });
  expect((await inspectWith({})).system.firmware).toEqual(['bios']);
});

test("the kernel is the one that GRUB's menu starts, and else the newest", async () => {
  const older = kernelFiles({ version: '6.8.0-9-cloud', modules: ['nvme'] });
  expect((await inspectWith(older)).system.kernel).toBe(KERNEL);
  const menu =
    "menuentry 'Linux' {\n  linux /boot/vmlinuz-6.8.0-9-cloud ro\n  initrd /boot/initrd.img-6.8.0-9-cloud\n}\n";
  const facts = await inspectWith({ ...older, 'boot/grub/grub.cfg': menu });
  expect(facts.system.kernel).toBe('6.8.0-9-cloud');
  expect(namesOf(facts)).toEqual(['nvme']);
});

const entry = (version, id) =>
  `menuentry 'Ubuntu, with ${version}' $menuentry_id_option '${id}' {\n\tlinux /boot/vmlinuz-${version}\n}\n`;
const menuWith = (choice) => `set default="\${next_entry}"
set default="${choice}"
function load_video {\n  insmod all_video\n}
${entry(KERNEL, 'simple')}submenu 'Advanced options' $menuentry_id_option 'advanced' {\n${entry(KERNEL, 'new')}${entry('5.15.0-1', 'old')}}\n`;

test.each([
  ['numbers', { 'boot/grub/grub.cfg': menuWith('1>1') }],
  ['titles', { 'boot/grub/grub.cfg': menuWith('Advanced options>Ubuntu, with 5.15.0-1') }],
  ['a saved id', { 'boot/grub/grub.cfg': menuWith('$saved_entry'), 'boot/grub/grubenv': 'saved_entry=advanced>old\n' }],
  ["Red Hat's saved entry", { 'boot/grub2/grub.cfg': 'blscfg\n', 'boot/grub2/grubenv': 'saved_entry=0f3a-5.15.0-1\n' }],
])('a kernel that is pinned by %s is the one that counts', async (_, menu) => {
  const { system, hasOtherKernels } = await inspectWith({ 'boot/vmlinuz-5.15.0-1': 'kernel', ...menu });
  expect([system.kernel, hasOtherKernels]).toEqual(['5.15.0-1', true]);
});

test('a module that was deleted after depmod ran counts as missing', async () => {
  const path = Object.keys(files).find((each) => each.endsWith('e1000e.ko.zst'));
  const names = namesOf(await inspectWith({ [path]: undefined }));
  expect(names).not.toContain('e1000e');
  expect(names).toContain('bnxt_en');
});

test("firmware counts if it has the version that the image's driver asks for, compressed or not", async () => {
  const missing = async (changes) =>
    (await inspectWith(changes)).drivers.modules.flatMap(({ missingFirmware }) => missingFirmware ?? []);
  const ice = { file: 'intel/ice/ddp/ice.pkg', isVital: false };
  expect(await missing({ 'usr/lib/firmware/bnx2x/bnx2x-e2-7.13.1.0.fw': 'old' })).toEqual([
    { file: 'bnx2x/bnx2x-e2-7.13.21.0.fw', isVital: true },
    ice,
  ]);
  expect(await missing({ 'usr/lib/firmware/bnx2x/bnx2x-e2-7.13.21.0.fw.zst': 'right' })).toEqual([ice]);
});

const initrd = `boot/initrd.img-${KERNEL}`;
const archive = () => cpioOf({ big: Buffer.alloc(MiB, 1), 'lib/modules/nvme.ko': '' });

test.each(['gzip', 'xz', 'bzip2'])('an initramfs in %s is read', async (program) => {
  const facts = await inspectWith({ [initrd]: tool(program, ['-1'], archive()) });
  expect(namesOf(facts, ({ inInitramfs }) => inInitramfs)).toEqual(['nvme']);
});

test.each([
  ['LZ4', () => Buffer.from('02214c18ffffffff', 'hex'), 'its format or compression is unknown'],
  ['a cut archive', () => archive().subarray(0, MiB / 2), 'it is truncated'],
  ["dracut's squash module", () => cpioOf({ 'squash-root.img': 'hsqs' }), 'its files are in a filesystem of their own'],
])('an initramfs that is %s is said to be unread', async (_, make, unreadInitramfs) => {
  expect((await inspectWith({ [initrd]: make() })).drivers).toMatchObject({ unreadInitramfs });
});

test.each([
  ['no filesystem', () => scratchFile(partitionedImage()), 'no Linux root filesystem'],
  [
    'two systems',
    () =>
      diskOf([
        ['ext4', files],
        ['ext4', files],
      ]),
    'several root filesystems',
  ],
  ['no kernel', () => diskOf([['ext4', withoutBoot]]), 'no /boot/vmlinuz-VERSION'],
  [
    'no index of modules',
    () => diskOf([['ext4', { ...files, [`usr/lib/modules/${KERNEL}/modules.alias`]: undefined }]]),
    'no list of modules',
  ],
  ['half a filesystem', () => scratchFile(readFileSync(diskOf([['ext4', files]])).subarray(0, MiB + 65536)), /./],
])('an image with %s is unchecked, and never taken for one without drivers', async (_, make, reason) => {
  const { system, drivers } = await inspect(make());
  expect(system.unchecked).toMatch(reason);
  expect(drivers).toBeUndefined();
});

test("without GRUB's reader, the reason names its package", async () => {
  const image = linuxImage({ kernel });
  vi.stubEnv('PATH', '/nonexistent');
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await inspect(image)).system).toEqual({ unchecked: expect.stringContaining('package grub-common') });
});
