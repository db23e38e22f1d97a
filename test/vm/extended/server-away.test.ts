import { describe, expect, test } from 'vitest';
import { debianImage } from '../../../src/apps/lab/images/debian.ts';
import { useLab } from '../support.ts';

describe.each(['bios', 'uefi'] as const)('%s firmware, network first', (firmware) => {
  const lab = useLab();

  test('with the server away an installed machine boots all the same, as the same host', async () => {
    const machine = await lab().addMachine({ firmware });
    const ssh = async (command: string) => (await lab().ssh(machine, command)).trim();
    const hostKey = () => ssh('cat /etc/ssh/ssh_host_ed25519_key.pub');
    // cloud-init would still be running, or have failed, if it waited for the server.
    const expectBooted = async () =>
      expect(await ssh('cloud-init status --wait; sync; hostname')).toMatch(
        new RegExp(`status: done\n${machine.name}$`),
      );

    await lab().startServer();
    await lab().register(machine);
    await lab().install(machine, 'install', await debianImage());
    machine.powerOn();
    await lab().ingot(['workflow', 'wait', 'install', '--timeout', '15m']);
    await expectBooted();
    expect(machine.console).toContain('Ingot: going on to the disk');
    const key = await hostKey();

    await machine.powerOff();
    await lab().server.stop();
    machine.powerOn();

    await expectBooted();
    expect(await hostKey()).toBe(key);
    expect(machine.console).not.toContain('Ingot: going on to the disk');
  });
});
