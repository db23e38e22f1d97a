import { expect, test } from 'vitest';
import { findLoader, setBootEntries } from '../../../worker-agent/src/disk/boot/uefi.ts';
import { tree } from './fixtures.ts';

/** An NVRAM behind efibootmgr's arguments and listing. */
function nvram(current: string) {
  const entries = new Map([
    ['0000', 'Setup\tFvVol(7cb8bdc9)/FvFile(462caa21)'],
    ['0001', 'PXE port 1\tPciRoot(0x0)/Pci(0x3,0x0)/MAC(525400123456,1)/IPv4(0.0.0.0)'],
    ['0002', 'PXE port 2\tVenHw(3a191845-5f86-4e78-8fce-c4cff59f9daa)'],
    ['0003', 'PXEv6\tPciRoot(0x0)/Pci(0x3,0x0)/MAC(525400123456,1)/IPv6([::])'],
    ['0004', 'Other system\tHD(1,GPT,1234,0x800,0x1000)/File(\\EFI\\other\\grubx64.efi)'],
  ]);
  let order = ['0004', '0001', '0002', '0003', '0000'];
  async function efibootmgr(args: string[]) {
    const value = (flag: string) => args[args.indexOf(flag) + 1];
    if (args.includes('--delete-bootnum')) entries.delete(value('--bootnum'));
    if (args.includes('--bootorder')) order = value('--bootorder').split(',');
    if (args.includes('--create-only')) {
      const id = ['000A', '000B', '000C'].find((free) => !entries.has(free)) ?? '';
      entries.set(id, `${value('--label')}\tHD(${value('--part')},GPT)/File(${value('--loader')})`);
    }
    const lines = [...entries].map(([id, text]) => `Boot${id}* ${text}\n      dp: 04 01`);
    return `BootCurrent: ${current}\nBootOrder: ${order}\n${lines.join('\n')}\n`;
  }
  return { efibootmgr, labels: () => order.map((id) => entries.get(id)?.split('\t')[0]), entries };
}

const entry = (vendor: string) => ({ disk: 'disk', partition: 15, loader: `/EFI/${vendor}/shimx64.efi` });

test('three installs leave one entry of ours, first with a BMC, and all the others', async () => {
  const { efibootmgr, labels, entries } = nvram('0001');
  for (const vendor of ['debian', 'ubuntu', 'rocky']) await setBootEntries([entry(vendor)], false, efibootmgr);
  expect(labels()).toEqual(['Ingot: rocky', 'Other system', 'PXE port 1', 'PXE port 2', 'PXEv6', 'Setup']);
  expect([...entries.values()].slice(5)).toEqual(['Ingot: rocky\tHD(15,GPT)/File(\\EFI\\rocky\\shimx64.efi)']);
});

test.each([
  ['0001', ['PXE port 1', 'Ingot: debian', 'Other system']],
  ['0002', ['PXE port 1', 'PXE port 2', 'Ingot: debian']],
  ['0004', ['PXE port 1', 'Ingot: debian', 'Other system']],
])('with no BMC, booted from %s, the disk comes straight after the network', async (current, first) => {
  const { efibootmgr, labels } = nvram(current);
  await setBootEntries([entry('debian')], true, efibootmgr);
  expect(labels().slice(0, 3)).toEqual(first);
  expect(labels()).toHaveLength(6);
});

test.each([
  [['EFI/BOOT/BOOTX64.EFI', 'EFI/debian/grubx64.efi', 'EFI/debian/shimx64.efi'], '/EFI/debian/shimx64.efi'],
  [['efi/boot/bootx64.efi', 'efi/boot/grubx64.efi'], '/efi/boot/bootx64.efi'],
  [['EFI/BOOT/bootx64.efi', 'EFI/opensuse/grubx64.efi', 'EFI/opensuse/shim.efi'], '/EFI/opensuse/shim.efi'],
  [['EFI/BOOT/BOOTAA64.EFI'], undefined],
])('among %j the loader is %s', async (files, loader) => {
  expect(await findLoader(tree(Object.fromEntries(files.map((file) => [file, '']))), 'x64')).toBe(loader);
});
