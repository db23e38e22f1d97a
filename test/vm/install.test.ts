import { beforeAll, expect, test } from 'vitest';
import { debianImage } from '../../src/apps/lab/images/debian.ts';
import { useLab } from './support.ts';

const lab = useLab();
const sizeGiB = 8;

/** One login for all the facts, because each login takes seconds under emulation. */
const FACTS = `hostname
[ -d /sys/firmware/efi ] && echo uefi || echo bios
basename "$(readlink /sys/class/net/*/device/driver)"
findmnt --bytes --noheadings --output SOURCE,SIZE /`;

beforeAll(() => Promise.all([debianImage(), lab().startServer()]));

// An emulated machine uses one core, so the two installs run at the same time.
test.concurrent.each([
  { firmware: 'bios', nic: 'virtio', driver: 'virtio_net', bus: 'virtio', root: '/dev/vda1' },
  { firmware: 'uefi', nic: 'e1000e', driver: 'e1000e', bus: 'nvme', root: '/dev/nvme0n1p1' },
] as const)(
  'a blank machine ($firmware, $nic NIC, $bus disk, 512 MB) netboots, gets Debian and accepts an SSH login',
  async ({ firmware, nic, driver, bus, root }) => {
    const name = `${firmware}-node`;
    const machine = await lab().addMachine({ name, firmware, memoryMiB: 512, nics: [nic], disks: [{ bus, sizeGiB }] });
    await lab().register(machine);
    await lab().install(machine, name, await debianImage());
    machine.powerOn();
    await machine.waitForConsole('starting the agent', 300);
    await lab().ingot(['workflow', 'wait', name, '--timeout', '15m']);

    // The network is still first in its boot order, so the server had to send it on to its disk.
    expect(machine.console).toMatch(/Ingot: going on to the disk.*Booting `Linux/s);
    const facts = (await lab().ssh(machine, FACTS)).trim().split(/\s+/);
    expect(facts.slice(0, -1)).toEqual([name, firmware, driver, root]);
    // The image is 1 GiB. ext4's own tables and the small partitions take the rest.
    expect(Number(facts.at(-1))).toBeGreaterThan(0.95 * sizeGiB * 2 ** 30);
  },
);
