import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { labWithExamples, runActions, runTemplate } from './examples.ts';

test('a running stack of RAID and LVM is refused to others, taken apart by wipe, and every disk is erased', async () => {
  const lab = await labWithExamples('decommission');
  const buses = ['nvme', 'sata', 'virtio'] as const;
  const machine = await lab.addMachine({ disks: buses.map((bus) => ({ bus, serial: bus, sizeGiB: 1 / 8 })) });
  await lab.register(machine);
  const members = buses.map((serial) => ({ disk: { serial }, partition: 1 }));
  const partitions = [{ size: 'rest', type: 'raid' }];
  const build = [
    ...members.map(({ disk }) => ({ uses: 'partition', with: { disk, partitions } })),
    { uses: 'raid', with: { name: 'pool', level: 5, members } },
    { uses: 'lvm', with: { group: 'my-group', members: ['/dev/md/pool'], volumes: [{ name: 'a-b', size: 'rest' }] } },
    { uses: 'format', with: { device: '/dev/my-group/a-b', filesystem: 'btrfs' } },
    { uses: 'write-file', with: { device: '/dev/my-group/a-b', path: '/secret', content: 'secret' } },
  ];
  await runActions(lab, machine, 'build', build);
  await expect(runActions(lab, machine, 'clash', build)).rejects.toThrow(/nvme0n1 is in use: it is part of md/);
  await runActions(lab, machine, 'rebuild', [{ uses: 'wipe', with: { all: true } }, ...build]);

  // The second volume starts where only LVM's metadata can tell.
  const volumes = ['first', 'osd'].map((name) => ({ name, size: '20MiB' }));
  const disk = { serial: 'virtio' };
  const hasLabel = 'grep -q "bluestore block device" /dev/vda';
  await runActions(lab, machine, 'ceph', [
    { uses: 'wipe', with: { all: true } },
    { uses: 'lvm', with: { group: 'ceph', members: [{ disk }], volumes } },
    { uses: 'run', with: { script: `echo "bluestore block device" > /dev/ceph/osd; sync; ${hasLabel}` } },
    { uses: 'wipe', with: { disk, method: 'quick' } },
    { uses: 'run', with: { script: `! ${hasLabel} && sg_sanitize --version && sg_requests --version` } },
    ...build,
  ]);

  const logs = await runTemplate(lab, machine, 'decommission');
  for (const line of [
    /serial nvme.*: nvme-user-data-erase, verified/,
    /serial sata.*: zero, verified/,
    /serial virtio.*: zero, verified/,
  ]) {
    expect(logs).toMatch(line);
  }
  await expect.poll(() => machine.isOn, { timeout: 120_000 }).toBe(false);
  const zeros = Buffer.alloc(2 ** 27);
  expect(machine.hardware.disks.map(({ path }) => readFileSync(path).equals(zeros))).toEqual([true, true, true]);
});
