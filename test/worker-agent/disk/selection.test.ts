import { mkdirSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { mappedDisks } from '../../../worker-agent/src/disk/mapped-disks.ts';
import { findUnusedDisk } from '../../../worker-agent/src/disk/selection.ts';
import { readDisks } from '../../../worker-agent/src/disk/system-disks.ts';
import {
  agentWith,
  digest,
  diskFile,
  loopDevice,
  makeExt4,
  mounted,
  partitionsOf,
  rootTest,
  scratch,
  tree,
} from './fixtures.ts';

const layout = { partitions: [{ size: 'rest' }] };

function threeDisks() {
  return agentWith([
    `/dev/sda=${diskFile(8)},serial=A1,model=Fast SSD,wwn=0x5000c500a1b2c3d4`,
    `/dev/sdb=${diskFile(16)},serial=B2,model=Big HDD,rotational=true`,
    `/dev/sdc=${diskFile(32)},serial=C3,model=Stick,removable=true`,
  ]);
}

describe('choosing a disk', () => {
  test.each([
    [{ serial: 'B2' }, '/dev/sdb'],
    [{ wwn: 'naa.5000C500A1B2C3D4' }, '/dev/sda'],
    [{ model: 'big hdd' }, '/dev/sdb'],
    [{ minSize: '10MiB' }, '/dev/sdb'],
    [{ maxSize: '10MiB' }, '/dev/sda'],
    [{ rotational: false }, '/dev/sda'],
    [{ serial: 'C3' }, '/dev/sdc'],
    [{ device: '/dev/disk/by-id/ata-Big_HDD_B2' }, '/dev/sdb'],
    [{ device: '/dev/disk/by-id/wwn-0x5000c500a1b2c3d4' }, '/dev/sda'],
    [{ device: '/dev/disk/by-id/scsi-35000c500a1b2c3d4' }, '/dev/sda'],
  ])('%j is %s', async (selector, device) => {
    const { context } = threeDisks();
    expect((await findUnusedDisk(selector, context)).device).toBe(device);
  });

  test.each([
    [undefined, /2 disks could be the system disk: \/dev\/sda .*serial A1.*\/dev\/sdb .*serial B2/],
    [{ minSize: '1MiB' }, /2 disks match minSize 1MiB/],
    [{ serial: 'A' }, /no disk matches serial A\. The agent sees \/dev\/sda.*\/dev\/sdb.*\/dev\/sdc/],
    [{ serial: 'A1', rotational: true }, /no disk matches/],
    ['/dev/sdd', /no disk matches device \/dev\/sdd/],
  ])('%j fails before writing and lists the candidates', async (disk, message) => {
    const { run, seen } = threeDisks();
    await expect(run('partition', { ...layout, disk })).rejects.toThrow(message);
    expect(seen.wrote).toBe(false);
  });

  test.each([
    [{ size: 0 }, /BAD.* cannot be used: it reports no size/],
    [{ isReadOnly: true }, /BAD.* cannot be used: it is read-only/],
  ])('a disk with %j still counts, so its neighbour is not taken for it', async (fault, reason) => {
    const { run, seen, context } = agentWith([`/dev/sdb=${diskFile(8)},serial=DATA`]);
    const [bad] = await agentWith([`/dev/sda=${diskFile(8)},serial=BAD`]).context.host.disks.list();
    context.host.disks.listUnwritable = async () => [{ ...bad, ...fault }];
    await expect(run('partition', layout)).rejects.toThrow('2 disks could be the system disk');
    await expect(run('wipe', { disk: { minSize: '4MiB' } })).rejects.toThrow('2 disks match');
    await expect(run('partition', { ...layout, disk: { serial: 'BAD' } })).rejects.toThrow(reason);
    await expect(run('wipe', { disk: { serial: 'BAD' } })).rejects.toThrow(reason);
    expect(seen.wrote).toBe(false);
    await run('partition', { ...layout, disk: { serial: 'DATA' } });
  });

  test('a serial follows its disk when the names swap, and the other disk stays as it was', async () => {
    const [system, data] = [diskFile(8), diskFile(8)];
    const before = digest(data);
    const machine = { disks: [{ serial: 'SYS' }], pins: [] };
    await agentWith([`/dev/sda=${system},serial=SYS`, `/dev/sdb=${data},serial=DATA`], machine).run(
      'partition',
      layout,
    );
    const swapped = agentWith([`/dev/sdb=${system},serial=SYS`, `/dev/sda=${data},serial=DATA`], machine);
    await swapped.run('partition', { partitions: [{ size: '1M' }, { size: 'rest' }] });
    expect(partitionsOf(system)).toHaveLength(2);
    expect(digest(data)).toBe(before);
  });

  test.each([['/dev/sda'], [undefined], [{ minSize: '1M' }]])(
    '%j is pinned to the disk it first meant',
    async (disk) => {
      const machine = { pins: [] };
      await agentWith(`${diskFile(8)},serial=FIRST`, machine).run('partition', { ...layout, disk });
      const later = agentWith(`${diskFile(8)},serial=SECOND`, machine);
      await expect(later.run('partition', { ...layout, disk })).rejects.toThrow(
        /first meant .*FIRST.* now means .*SECOND/,
      );
      expect(later.seen.wrote).toBe(false);
    },
  );

  rootTest('a mounted disk is refused, as a file and as a loop device', async () => {
    const file = diskFile(16, 'label: gpt\n,8M');
    makeExt4(file, 1, scratch());
    const loop = loopDevice(file, '--offset=1M');
    const directory = mounted(loop);
    for (const path of [file, loop]) {
      const { run, seen } = agentWith(path);
      await expect(run('partition', layout)).rejects.toThrow(`/dev/sda is in use: ${loop} is mounted on ${directory}`);
      await expect(run('format', { disk: '/dev/sda', filesystem: 'ext4' })).rejects.toThrow('in use');
      expect(seen.wrote).toBe(false);
    }
  });
});

test.each([
  [() => ['sda'], /write it as \/dev\/sda=FILE/],
  [() => [`/dev/sda=${scratch()}/absent`], /does not exist/],
  [() => [`/dev/sda=${scratch()}`], /neither a regular file nor a loop device/],
  [() => [`/dev/sda=${diskFile(1)},seriall=1`], /seriall/],
  [() => [`/dev/sda=${diskFile(1)},sectorSize=520`], /sectorSize must be 512 or 4096/],
  [() => [`/dev/sda=${diskFile(1)}`, `/dev/sda=${diskFile(1)}`], /names \/dev\/sda twice/],
])('bad mapping %# is refused', (mappings, message) => {
  expect(() => mappedDisks(mappings())).toThrow(message);
});

test('sysfs gives each kind of disk its identity, and what is no disk is left out', async () => {
  const identify = Buffer.alloc(572);
  Buffer.from('Samsung SSD 870 EVO 500GB'.padEnd(40)).swap16().copy(identify, 114);
  const block = tree({
    'sda/size': '2048\n',
    'sda/queue/rotational': '1\n',
    'sda/device/model': 'Samsung SSD 870 \n',
    'sda/device/wwid': 'naa.5002538f4123abcd\n',
    'sda/device/vpd_pg80': '\0\x7f\0\x14     S6PYNJ0R',
    'sda/device/vpd_pg89': identify,
    'nvme0n1/size': '4096\n',
    'nvme0n1/wwid': 'eui.0025388b91b4c1a2\n',
    'nvme0n1/queue/logical_block_size': '4096\n',
    'nvme0n1/device/serial': 'S64FNE0R   \n',
    'nvme0c0n1/size': '4096\n',
    'nvme0c0n1/hidden': '1\n',
    'nvme0c0n1/device/serial': 'S64FNE0R\n',
    'sdb/size': '2048\n',
    'sdc/size': '0\n',
    'sdc/device/model': 'Card reader\n',
    'mmcblk0/size': '2048\n',
    'mmcblk0/device/type': 'MMC\n',
    'mmcblk1/size': '2048\n',
    'mmcblk1/device/type': 'SD\n',
    'sdd/size': '2048\n',
    'sdd/ro': '1\n',
    'sdd/device/model': 'Worn out\n',
    'sr0/size': '2048\n',
    'sr0/device/model': 'DVD\n',
    'md0/size': '2048\n',
  });
  const usb = `${scratch()}/usb1/1-1`;
  mkdirSync(usb, { recursive: true });
  symlinkSync(usb, `${block}/sdb/device`);
  expect(await readDisks(block)).toMatchObject([
    {
      device: '/dev/sda',
      size: 2 ** 20,
      serial: 'S6PYNJ0R',
      wwn: '0x5002538f4123abcd',
      model: 'Samsung SSD 870 EVO 500GB',
      rotational: true,
      removable: false,
    },
    { device: '/dev/sdb', removable: true },
    { device: '/dev/mmcblk0', removable: false },
    { device: '/dev/mmcblk1', removable: true },
    { device: '/dev/nvme0n1', serial: 'S64FNE0R', wwn: 'eui.0025388b91b4c1a2', sectorSize: 4096 },
  ]);
  expect(await readDisks(block, { writable: false })).toMatchObject([
    { device: '/dev/sdc', size: 0 },
    { device: '/dev/sdd', isReadOnly: true },
  ]);
});
