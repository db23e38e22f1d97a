import { createHash, randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { debianImage } from '../../../src/apps/lab/images/debian.ts';
import { subnet } from '../../../src/apps/lab/network.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { labWithExamples, runActions } from './examples.ts';
import { marker, markerImage } from './marker-image.ts';

const MiB = 2 ** 20;

test('a qcow2 larger than the RAM, with its root last, boots onto a bond with a VLAN and fills the disk', async () => {
  const lab = await labWithExamples();
  const [raw, padding, path] = ['os.raw', 'padding', 'os.qcow2'].map((name) => `${lab.directory}/${name}`);
  const data = randomBytes(200 * MiB);
  await writeFile(padding, data);
  await run('cp', ['--sparse=always', (await debianImage()).rawPath, raw]);
  await run('debugfs', ['-w', '-R', `write ${padding} padding`, `${raw}?offset=${16 * MiB}`]);
  await run('qemu-img', ['convert', '-f', 'raw', '-O', 'qcow2', raw, path]);
  const machine = await lab.addMachine({ memoryMiB: 512, nics: ['virtio', 'virtio'] });
  expect(statSync(path).size).toBeGreaterThan(512 * MiB);

  const ports = machine.hardware.nics.map(({ mac }, index) => ({ name: `nic${index}`, mac }));
  const routes = [{ to: '2001:db8:f::/48', via: '2001:db8::1' }];
  const interfaces = [
    ...ports,
    { name: 'bond0', bond: { members: ['nic0', 'nic1'] }, address: `${machine.address}/${subnet.prefix}`, mtu: 9000 },
    { name: 'prod', vlan: { id: 20, link: 'bond0' }, address: '2001:db8::11/64', mtu: 1400, routes },
  ];
  await lab.register(machine, { interfaces });
  await lab.install(machine, 'install', { path });
  machine.powerOn();
  await lab.ingot(['workflow', 'wait', 'install', '--timeout', '15m']);

  const ssh = (command: string) => lab.ssh(machine, command);
  expect(await ssh('md5sum /padding')).toContain(createHash('md5').update(data).digest('hex'));
  expect(await ssh('lsblk -rno PARTN -x START /dev/vda | xargs')).toMatch(/^14 15 1 \d+\n$/);
  expect(Number(await ssh('findmnt -bno SIZE /'))).toBeGreaterThan(3.7 * 1024 * MiB);
  expect(await ssh('cat /proc/net/bonding/bond0')).toMatch(
    /active-backup.*Interval \(ms\): 100\n(.*Slave Interface){2}/s,
  );
  expect(await ssh('ip -d address show prod')).toMatch(/prod@bond0.* mtu 1400 .*802.1Q id 20 .*2001:db8::11\/64/s);
  expect(await ssh('ip -6 route; cat /sys/class/net/nic?/mtu')).toMatch(
    /db8:f::\/48 via 2001:db8::1 dev prod.*9000\n9000/s,
  );
});

test('a netbooted machine installs from the library, and refuses a loopback URL untouched', async () => {
  const lab = await labWithExamples();
  const { path, checksum } = await markerImage();
  await lab.ingot(['image', 'add', 'marker', path, '--checksum', checksum]);
  const machine = await lab.addMachine({ disks: [{ sizeGiB: 1 }] });
  await lab.register(machine);
  const write = (image: string) => ({ uses: 'write-image', with: { image } });

  await expect(runActions(lab, machine, 'loopback', [write('http://127.0.0.1/os')])).rejects.toThrow('own loopback');
  expect(statSync(machine.hardware.disks[0].path).blocks).toBe(0);
  expect(await runActions(lab, machine, 'install', [write('marker'), { uses: 'reboot' }])).toContain(checksum);
  await machine.waitForConsole(marker);
});
