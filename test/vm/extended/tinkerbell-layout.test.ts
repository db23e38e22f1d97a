import { expect, test } from 'vitest';
import { templateOf } from '../../integrations/tinkerbell/support.ts';
import { partitionsOf, tool } from '../../worker-agent/disk/fixtures.ts';
import { labWithExamples, runTemplate } from './examples.ts';
import { rootArchive } from './root-archive.ts';

const ROOT = '/dev/system/root';
const GiB = 2 ** 30;

const storage = {
  disks: [
    {
      device: '/dev/vda',
      wipe_table: true,
      partitions: [
        { label: 'SWAP', number: 1, size: 131_072 },
        { label: 'LINUX_ACTIVE', number: 2, size: 0 },
      ],
    },
  ],
  volume_groups: [
    {
      name: 'system',
      physical_volumes: ['/dev/vda2'],
      logical_volumes: [
        { name: 'root', size: 2 * GiB },
        { name: 'data', size: 0 },
      ],
    },
  ],
  filesystems: [
    { mount: { device: '/dev/vda1', format: 'swap', point: 'none' } },
    { mount: { device: ROOT, format: 'ext4', point: '/', create: { options: ['-L', 'ROOT'] } } },
    { mount: { device: '/dev/mapper/system-data', format: 'xfs', point: '/srv' } },
  ],
};

const stock = (name: string, environment: object, command?: string[]) => ({
  image: `quay.io/tinkerbell/actions/${name}:latest`,
  timeout: 900,
  environment,
  command,
});
const file = (DEST_DISK: string, DEST_PATH: string, CONTENTS: string) =>
  stock('writefile', {
    DEST_DISK,
    FS_TYPE: 'ext4',
    DEST_PATH,
    CONTENTS,
    UID: 0,
    GID: 0,
    MODE: '0644',
    DIRMODE: '0755',
  });

const REPORT = `[Unit]
DefaultDependencies=no
After=srv.mount swap.target
[Service]
StandardOutput=tty
TTYPath=/dev/ttyS0
ExecStart=/bin/sh -c 'cat /proc/cmdline /srv/note; lsblk -rno NAME,FSTYPE,SIZE,MOUNTPOINT; echo END OF REPORT'
`;

test('rootio lays out LVM on an MBR disk, archive2disk fills it, and what grub2disk installs boots it', async () => {
  const lab = await labWithExamples();
  const machine = await lab.addMachine({ disks: [{ bus: 'virtio', sizeGiB: 3 }] });
  const [mac, archive] = [machine.hardware.nics[0]?.mac, await lab.serve(await rootArchive())];
  const hardware = {
    apiVersion: 'tinkerbell.org/v1alpha1',
    kind: 'Hardware',
    metadata: { name: machine.name },
    spec: {
      metadata: { instance: { storage } },
      interfaces: [{ dhcp: { mac, ip: { address: machine.address, netmask: '255.255.255.0' } } }],
    },
  };
  const template = templateOf('layout', [
    stock('rootio', { MBR: 'true' }, ['partition']),
    stock('rootio', {}, ['format']),
    stock('archive2disk', {
      ARCHIVE_URL: archive,
      INSECURE_NO_TARFILE_CHECKSUM_VERIFICATION: 'true',
      DEST_DISK: ROOT,
      FS_TYPE: 'ext4',
      DEST_PATH: '/',
    }),
    file('/dev/system/data', '/note', 'on the second volume\n'),
    file(ROOT, '/etc/fstab', `${ROOT} / ext4 defaults\n/dev/system/data /srv xfs defaults\n/dev/vda1 none swap sw\n`),
    file(ROOT, '/etc/systemd/system/report.service', REPORT),
    file(ROOT, '/etc/systemd/system/sysinit.target.d/report.conf', '[Unit]\nWants=report.service\n'),
    stock('grub2disk', { GRUB_INSTALL_PATH: '/dev/vda', GRUB_DISK: ROOT, FS_TYPE: 'ext4' }),
    stock('reboot', {}),
  ]);
  template.spec.data = template.spec.data.replace('"global_timeout": 600', '"global_timeout": 1800');
  await lab.ingot(['apply', '-f', '-'], JSON.stringify([hardware, template]));
  await runTemplate(lab, machine, 'layout');

  await machine.waitForConsole('END OF REPORT', 400);
  const shown = machine.console;
  expect(shown).toMatch(/BOOT_IMAGE=\S+ root=\/dev\/mapper\/system-root /);
  for (const line of ['on the second volume', 'system-root ext4 2G /', 'vda1 swap 64M [SWAP]'])
    expect(shown).toContain(line);
  expect(shown).toMatch(/system-data xfs \S+ \/srv/);
  const { path } = machine.hardware.disks[0];
  expect(tool('sfdisk', ['--dump', path])).toContain('label: dos');
  expect(partitionsOf(path)).toMatchObject([{ type: '82' }, { type: '83', bootable: true }]);
});
