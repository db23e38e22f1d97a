import { beforeAll, expect, test } from 'vitest';
import type { Machine } from '../../../../src/apps/lab/machine.ts';
import { buildBootImage } from '../../../../worker-agent/os/build.ts';
import { requirePackages } from '../../../../worker-agent/os/command.ts';
import { useLab } from '../../support.ts';
import { machineIn, signedImage, timelineOf } from './support.ts';

const U_BOOT = '/usr/lib/u-boot/qemu_arm64/u-boot.bin';

const lab = useLab();
beforeAll(async () => {
  await requirePackages('lab-extended');
  await buildBootImage({ dataDir: lab().server.dataDir, arch: 'aarch64' });
  await lab().startServer();
});

/** Types a command at U-Boot's prompt, in place of the one that it would run. */
async function startWith(machine: Machine, command: string) {
  machine.powerOn(['-bios', U_BOOT]);
  await expect.poll(() => machine.console, { timeout: 60_000, interval: 50 }).toContain('Hit any key');
  machine.type('');
  await expect.poll(() => machine.console, { timeout: 60_000 }).toContain('=> ');
  machine.type(command);
}

test('a board with U-Boot is installed, and afterwards is sent on to its disk', async () => {
  // This U-Boot misreads the MAC of a virtio NIC.
  const machine = await machineIn(lab(), { arch: 'aarch64', memoryMiB: 1024, nics: ['e1000'] });
  await lab().register(machine);
  const image = await lab().serve((await signedImage(lab(), 'aarch64')).path);
  const actions = [
    { name: 'write', uses: 'write-image', with: { image } },
    { name: 'entry', uses: 'boot-entry' },
    { name: 'off', uses: 'power-off' },
  ];
  await lab().apply('Template', 'board', { tasks: [{ name: 'install', actions }] });
  await lab().apply('Workflow', 'board', { template: 'board', hardware: machine.name });
  machine.powerOn(['-bios', U_BOOT]);
  await machine.waitForConsole('Ingot: starting the agent', 120);
  await lab().ingot(['workflow', 'wait', 'board', '--timeout', '5m']);
  expect(await lab().ingot(['workflow', 'logs', 'board'])).toContain('does not let a running system change');
  await machine.powerOff();

  // The commands of docs/booting.md. This way U-Boot asks only as architecture 22.
  const networkFirst = `setenv diskboot "$bootcmd"; setenv bootcmd 'dhcp $kernel_addr_r && bootefi $kernel_addr_r; run diskboot'`;
  await startWith(machine, `virtio scan; ${networkFirst}; boot`);
  await machine.waitForConsole('Ingot: going on to the disk', 120);
  await machine.waitForConsole('SIGNED IMAGE BOOTED: aarch64', 180);
  const timeline = await timelineOf(lab(), machine);
  expect(timeline).toMatch(/iPXE for U-Boot.*sent snp\.efi.*sent vmlinuz/s);
  expect(timeline).not.toContain('refused');
});
