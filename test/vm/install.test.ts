import { beforeAll, describe, expect, test } from 'vitest';
import { debianImage } from '../../src/apps/lab/images/debian.ts';
import { marker, markerImage } from '../../src/apps/lab/images/marker.ts';
import type { Machine } from '../../src/apps/lab/machine.ts';
import { useLab } from './support.ts';

const sizeGiB = 8;

describe.each([
  { firmware: 'bios', nic: 'virtio', driver: 'virtio_net', bus: 'virtio', root: '/dev/vda1' },
  { firmware: 'uefi', nic: 'e1000e', driver: 'e1000e', bus: 'nvme', root: '/dev/nvme0n1p1' },
] as const)('$firmware firmware, $nic NIC, $bus disk, 512 MB', ({ firmware, nic, driver, bus, root }) => {
  const lab = useLab();
  const name = `${firmware}-node`;
  let machine: Machine;
  let stepsPassed = 0;

  const ssh = async (command: string) => (await lab().ssh(machine, command)).trim();
  const hostKey = () => ssh('cat /etc/ssh/ssh_host_ed25519_key.pub');

  beforeAll(async () => {
    machine = await lab().addMachine({ name, firmware, memoryMiB: 512, nics: [nic], disks: [{ bus, sizeGiB }] });
    await lab().startServer();
    await lab().register(machine);
  });

  test('a blank machine netboots, gets Debian and accepts an SSH login', async () => {
    await lab().install(machine, 'install', await debianImage());
    machine.powerOn();
    await machine.waitForConsole('starting the agent', 300);
    await lab().ingot(['workflow', 'wait', 'install', '--timeout', '15m']);

    expect(await ssh('hostname')).toBe(name);
    expect(await ssh('[ -d /sys/firmware/efi ] && echo uefi || echo bios')).toBe(firmware);
    expect(await ssh('basename "$(readlink /sys/class/net/*/device/driver)"')).toBe(driver);
    const [source, size] = (await ssh('findmnt --bytes --noheadings --output SOURCE,SIZE /')).split(/\s+/);
    expect(source).toBe(root);
    // The image is 1 GiB. ext4's own tables and the small partitions take the rest.
    expect(Number(size)).toBeGreaterThan(0.95 * sizeGiB * 2 ** 30);
    stepsPassed++;
  });

  test('the next power-on boots the disk, untouched', async () => {
    expect(stepsPassed, 'the install has to pass first').toBe(1);
    const key = await hostKey();
    await ssh('echo precious > kept && sync');
    await machine.powerOff();
    machine.powerOn();

    expect(await ssh('cat kept')).toBe('precious');
    expect(await hostKey()).toBe(key);
    expect(await ssh('hostname')).toBe(name);
    expect(machine.console).toContain('Ingot: going on to the disk');
    expect(machine.console).toContain('Booting `Linux');
    expect(machine.console).not.toContain('starting the agent');
    stepsPassed++;
  });

  test('a reinstall takes a confirmed workflow and a reboot', async () => {
    expect(stepsPassed, 'the second power-on has to pass first').toBe(2);
    // A second Debian would add three minutes of first boot under emulation, and show nothing new.
    const image = await markerImage();
    await expect(lab().install(machine, 'unconfirmed', image)).rejects.toThrow(/installed/);
    await lab().install(machine, 'reinstall', image, ['--yes']);
    await ssh('sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot');
    await machine.waitForConsole('starting the agent', 300);
    await machine.waitForConsole(marker);

    expect(await lab().get('hardware', name)).toMatchObject({ status: { installed: { workflow: 'reinstall' } } });
  });
});
