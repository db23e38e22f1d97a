import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { Chassis } from '../../../../src/apps/lab/bmc/chassis.ts';
import { RedfishSimulator } from '../../../../src/apps/lab/bmc/redfish.ts';
import type { Machine } from '../../../../src/apps/lab/machine.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { useLab } from '../../support.ts';
import { marker, markerImage } from '../marker-image.ts';
import { machineIn, SECURE_BOOT, signedImage, startInstall, timelineOf } from './support.ts';

const lab = useLab();
beforeAll(() => lab().startServer('external'));

/** Registers the machine with a Redfish BMC that is on no Network. */
async function withRedfish(machine: Machine, netboot: object = {}) {
  const { network, directory, machines } = lab();
  const host = `198.51.100.${machines.length}`;
  const bmc = new RedfishSimulator(new Chassis(machine), { username: 'admin', password: 'lab-only' });
  bmc.download = async (url) => {
    const path = join(directory, machine.name, 'disc.iso');
    await network.run('curl', ['-sf', '--noproxy', '*', '-o', path, url]);
    return path;
  };
  await network.ip(`address add ${host}/32 dev lo`);
  (await network.listen(host, 80)).on('connection', (socket) => bmc.server.emit('connection', socket));
  await lab().register(machine, {
    bmc: { address: `redfish+http://${host}`, ...bmc.login },
    firmware: 'uefi',
    netboot: { virtualMedia: true, ...netboot },
  });
  return bmc.chassis;
}

test('a machine installs from its ISO in a Redfish drive, which is ejected afterwards', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', nics: ['virtio', 'virtio'] });
  const chassis = await withRedfish(machine);
  const installed = await startInstall(lab(), machine, await markerImage());
  await expect.poll(() => machine.isOn, { timeout: 60_000 }).toBe(true);
  await machine.waitForConsole('Ingot: starting the agent', 120);
  expect(machine.console).not.toContain('trying the drivers of iPXE');
  await machine.waitForConsole(`address ${machine.address}/24 from its record`, 180);
  await installed();
  await machine.waitForConsole(marker, 300);
  await expect.poll(() => chassis.commands, { timeout: 60_000 }).toEqual(['insert', 'boot cd', 'on', 'eject']);
  expect(await timelineOf(lab(), machine)).toMatch(/its ISO was read.*told its ISO to start the agent/s);
});

test.each([
  ["the firmware's driver", 0, 'cd'],
  ["iPXE's driver, where the firmware has none", 1, 'cd'],
  ["iPXE's driver, from a stick too", 1, 'usb-stick'],
] as const)('the ISO reaches the server through %s', async (_, port, medium) => {
  // The second NIC has no ROM, and OVMF has no driver for it.
  const machine = await machineIn(lab(), { firmware: 'uefi', nics: ['virtio', 'e1000e'] });
  await lab().register(machine, {}, { mac: machine.hardware.nics[port].mac });
  const iso = join(lab().directory, `${machine.name}.iso`);
  await lab().ingot(['hardware', 'iso', machine.name, '--file', iso]);
  machine.startFrom(iso, medium);
  await machine.waitForConsole('Ingot: going on to the disk', 120);
  expect(machine.console.includes('trying the drivers of iPXE')).toBe(port === 1);
});

test('an ISO in a Redfish drive works under Secure Boot', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true });
  await withRedfish(machine, { secureBoot: true });
  const installed = await startInstall(lab(), machine, await signedImage(lab(), 'x86_64'), SECURE_BOOT);
  await expect.poll(() => machine.isOn, { timeout: 60_000 }).toBe(true);
  await machine.waitForConsole('Ingot: starting the agent', 120);
  expect(await installed()).toContain('SecureBoot 1');
  await machine.waitForConsole('SIGNED IMAGE BOOTED: ', 300);
});

test('from a USB stick a BIOS machine is rescued with its disk untouched, and then installed', async () => {
  const machine = await machineIn(lab(), { disks: [{ sizeGiB: 1 }] });
  const [{ path: disk }] = machine.hardware.disks;
  const image = await markerImage();
  await run('dd', [`if=${image.rawPath}`, `of=${disk}`, 'conv=notrunc']);
  const before = await run('cksum', [disk]);
  await lab().register(machine);
  const stick = join(lab().directory, 'stick.iso');
  await lab().ingot(['hardware', 'iso', machine.name, '--file', stick]);

  const rescue = () =>
    lab().ingot(['hardware', 'rescue', machine.name, '--ssh-key', join(lab().directory, 'ssh-key.pub'), '-o', 'json']);
  const rescuing = rescue();
  await expect
    .poll(async () => (await lab().get<{ status: object }>('hardware', machine.name)).status, { timeout: 60_000 })
    .toHaveProperty('workflow');
  machine.startFrom(stick, 'usb-stick');
  await machine.waitForConsole('Ingot: starting the agent', 120);
  const first = JSON.parse(await rescuing);
  const [ssh, ...flags] = lab().sshCommand(machine, 'root');
  const asRoot = (command: string) => lab().network.run(ssh, [...flags, command]);
  expect(first.address).toBe(machine.address);
  expect(await asRoot('blkid -s LABEL -o value /dev/vda1')).toBe('root\n');
  const offered = await lab().network.run('sh', ['-c', 'ssh-keyscan -T 30 "$0" | ssh-keygen -lf -', machine.address]);
  expect(offered).toContain(first.hostKey);
  const withoutKey = lab().network.run(ssh, ['-oPubkeyAuthentication=no', ...flags]);
  await expect(withoutKey).rejects.toThrow('Permission denied');

  // A cancel ends a session that is open.
  const session = asRoot('touch /tmp/in; sleep 600').catch(() => 'cut');
  await expect.poll(() => asRoot('ls /tmp'), { timeout: 60_000 }).toContain('in');
  await lab().ingot(['workflow', 'cancel', first.workflow]);
  expect(await session).toBe('cut');

  const second = JSON.parse(await rescue());
  await asRoot('reboot').catch(() => undefined);
  await lab().ingot(['workflow', 'wait', second.workflow, '--timeout', '2m']);
  await machine.waitForConsole(marker, 120);
  await machine.powerOff();
  expect(await run('cksum', [disk])).toBe(before);

  await run('dd', ['if=/dev/zero', `of=${disk}`, 'bs=1M', 'count=64', 'conv=notrunc']);
  const installed = await startInstall(lab(), machine, image);
  machine.startFrom(stick, 'usb-stick');
  await installed();
  await machine.waitForConsole(marker, 180);
});
