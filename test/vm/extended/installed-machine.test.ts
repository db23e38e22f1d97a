import { beforeAll, describe, expect, test } from 'vitest';
import { debianImage } from '../../../src/apps/lab/images/debian.ts';
import { useLab } from '../support.ts';
import { marker, markerImage } from './marker-image.ts';

beforeAll(() => Promise.all([debianImage(), markerImage()]));

// Each machine has a lab of its own, because each stops its server.
describe.concurrent.each([
  { firmware: 'bios', bus: 'virtio' },
  { firmware: 'uefi', bus: 'nvme' },
] as const)('an installed machine ($firmware, $bus disk) with the network first', ({ firmware, bus }) => {
  const lab = useLab();

  test('boots its disk unchanged, also while the server is down, until a confirmed reinstall', async () => {
    const machine = await lab().addMachine({ firmware, disks: [{ bus }] });
    const ssh = async (command: string) => (await lab().ssh(machine, command)).trim();
    // cloud-init would still be running, or have failed, if it waited for the server.
    const state = () => ssh('cloud-init status --wait; sync; hostname; cat kept /etc/ssh/ssh_host_ed25519_key.pub');
    const finalLines = (output: string) => output.slice(output.indexOf('status: '));

    await lab().startServer();
    await lab().register(machine);
    await lab().install(machine, 'install', await debianImage());
    machine.powerOn();
    await lab().ingot(['workflow', 'wait', 'install', '--timeout', '15m']);
    await ssh('echo precious > kept');
    const installed = finalLines(await state());
    expect(installed).toMatch(new RegExp(`^status: done\n${machine.name}\nprecious\nssh-ed25519 `));
    expect(machine.console).toContain('Ingot: going on to the disk');

    await machine.powerOff();
    machine.powerOn();
    expect(finalLines(await state())).toBe(installed);
    expect(machine.console).toMatch(/Ingot: going on to the disk.*Booting `Linux/s);
    expect(machine.console).not.toContain('starting the agent');

    await machine.powerOff();
    await lab().server.stop();
    machine.powerOn();
    expect(finalLines(await state())).toBe(installed);
    expect(machine.console).not.toContain('Ingot: going on to the disk');

    await lab().startServer();
    // A second Debian would add minutes of first boot under emulation, and show nothing new.
    const image = await markerImage();
    await expect(lab().install(machine, 'unconfirmed', image)).rejects.toThrow(/installed/);
    await lab().install(machine, 'reinstall', image, ['--yes']);
    await ssh('sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot');
    await machine.waitForConsole('starting the agent', 300);
    await machine.waitForConsole(marker);
    expect(await lab().get('hardware', machine.name)).toMatchObject({
      status: { installed: { workflow: 'reinstall' } },
    });
  });
});
