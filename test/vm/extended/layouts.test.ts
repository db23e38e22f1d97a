import { randomBytes } from 'node:crypto';
import { truncateSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { digest } from '../../worker-agent/disk/fixtures.ts';
import { labWithExamples, runTemplate } from './examples.ts';
import { rootArchive } from './root-archive.ts';

test('UEFI: a root on RAID 1 boots, also with its first disk blank, and a third disk is untouched', async () => {
  const lab = await labWithExamples('raid1');
  const disks = [
    { serial: 'data' },
    { serial: 'first', sizeGiB: 2 },
    { serial: 'second', sizeGiB: 2, bus: 'nvme' as const },
  ];
  const machine = await lab.addMachine({ firmware: 'uefi', disks });
  const [data, first] = machine.hardware.disks.map(({ path }) => path);
  writeFileSync(data, randomBytes(64 * 2 ** 20));
  const before = digest(data);
  await lab.register(machine, { disks: [{ serial: 'first' }, { serial: 'second' }] });

  const logs = await runTemplate(lab, machine, 'raid1', {
    archive: await lab.serve(await rootArchive()),
    sshKeys: [lab.sshKey],
  });
  expect(logs.match(/boots \/EFI\/debian\/grubx64.efi/g)).toHaveLength(2);
  const array = 'hostname; findmnt -no SOURCE,FSTYPE /; sudo mdadm --wait /dev/md/root; cat /proc/mdstat; sync';
  expect(await lab.ssh(machine, array)).toMatch(/^node-01\n\/dev\/md\d+ ext4\n.*active raid1.*\[UU\]/s);

  await machine.powerOff();
  for (const size of [0, 2 ** 31]) truncateSync(first, size);
  machine.powerOn();
  expect(await lab.ssh(machine, array, 900)).toMatch(/^node-01\n.*active raid1.*\[_U\]/s);
  await machine.powerOff();
  expect(digest(data)).toBe(before);
});

test('BIOS: a root on LVM starts by kexec, and after a power cycle by GRUB', async () => {
  const lab = await labWithExamples('lvm');
  const machine = await lab.addMachine({ disks: [{ sizeGiB: 8 }] });
  await lab.register(machine);

  await runTemplate(lab, machine, 'lvm', { archive: await lab.serve(await rootArchive()), sshKeys: [lab.sshKey] });
  // GRUB would have put BOOT_IMAGE first.
  expect(await lab.ssh(machine, 'cat /proc/cmdline')).toMatch(/^root=\/dev\/mapper\/system-root ro /);
  const volumes = await lab.ssh(machine, 'lsblk -rno NAME,FSTYPE,MOUNTPOINT; sync');
  for (const line of ['system-root ext4 /', 'system-var xfs /var', 'system-swap swap [SWAP]', 'vda3 ext4 /boot']) {
    expect(volumes).toContain(`${line}\n`);
  }

  await machine.powerOff();
  machine.powerOn();
  expect(await lab.ssh(machine, 'cat /proc/cmdline')).toMatch(/^BOOT_IMAGE=/);
});
