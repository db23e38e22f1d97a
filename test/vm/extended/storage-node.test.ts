import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { digest } from '../../worker-agent/disk/fixtures.ts';
import { labWithExamples, runTemplate } from './examples.ts';
import { PLAIN_PORTS, plugIntoLacpSwitch } from './lacp-switch.ts';
import { rootArchive } from './root-archive.ts';

test('a storage node installs on two NVMe drives, checks in over its LACP bond, and keeps twelve data disks', async () => {
  const archive = await rootArchive();
  const lab = await labWithExamples('raid1', 'storage-node');
  const system = ['S64FNE0R', 'S64FNE0T'].map((serial) => ({ serial, sizeGiB: 2, bus: 'nvme' as const }));
  const disks = [...Array(12).fill({}), ...system];
  const machine = await lab.addMachine({ name: 'storage-01', firmware: 'uefi', nics: ['virtio', 'virtio'], disks });
  const data = machine.hardware.disks.slice(0, 12).map(({ path }) => path);
  for (const path of data) writeFileSync(path, randomBytes(16 << 20));
  const before = data.map(digest);
  const group = await plugIntoLacpSwitch(lab, machine, 20, '198.51.100.1/24');

  machine.powerOn(PLAIN_PORTS);
  await runTemplate(lab, machine, 'raid1', { archive: await lab.serve(archive), sshKeys: [lab.sshKey] });

  // The workflow has ended, so the installed system is up and there is nothing to wait for.
  expect(await group()).toMatch(/lacp_status: negotiated.*tap1-0: enabled.*tap1-1: enabled/s);
  const [ssh, ...flags] = lab.sshCommand(machine);
  const overVlan = (command: string) => lab.network.run(ssh, ['-o', 'HostName=198.51.100.101', ...flags, command]);
  expect(await overVlan('hostname; ip -d link show storage')).toMatch(/^storage-01\n.*storage@bond0.*802\.1Q id 20 /s);
  expect(await overVlan('cat /proc/mdstat')).toMatch(/active raid1 nvme\dn1p3\[\d\] nvme\dn1p3\[\d\]/);

  await machine.monitor('set_link nic0 off');
  await lab.network.ip('link set tap1-0 down');
  expect(await lab.ssh(machine, 'cat /sys/class/net/port0/carrier', 120)).toBe('0\n');
  await machine.powerOff();
  expect(data.map(digest)).toEqual(before);
});
