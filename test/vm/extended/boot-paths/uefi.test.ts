import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { ingotProgram } from '../../../../src/apps/lab/server.ts';
import { requirePackages, run } from '../../../../worker-agent/os/command.ts';
import { useLab } from '../../support.ts';
import { marker, markerImage } from '../marker-image.ts';
import { machineIn, SECURE_BOOT, signedImage, startInstall, timelineOf } from './support.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

async function blockTftp() {
  const input = 'table inet lab { chain only { type filter hook input priority 0; udp dport 69 drop; }; }';
  await lab().network.run('nft', ['-f', '-'], { input });
  onTestFinished(async () => void (await lab().network.run('nft', ['flush', 'ruleset'])));
}

test('UEFI HTTP boot installs a machine with TFTP blocked', async () => {
  await blockTftp();
  const machine = await machineIn(lab(), { firmware: 'uefi', netbootsBy: 'http' });
  await lab().register(machine);
  const installed = await startInstall(lab(), machine, await markerImage());
  machine.powerOn();
  await machine.waitForConsole('Start HTTP Boot over IPv4', 120);
  await machine.waitForConsole('Ingot: starting the agent', 120);
  await installed();
  await machine.waitForConsole(marker, 300);
  expect(await timelineOf(lab(), machine)).toMatch(/over HTTP.*sent snponly\.efi.*sent vmlinuz.*on to its disk/s);
});

test('Secure Boot refuses iPXE, explain names the setting, and with that the machine installs and stays secure', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true });
  await lab().register(machine);
  const installed = await startInstall(lab(), machine, await signedImage(lab(), 'x86_64'), SECURE_BOOT);
  machine.powerOn();
  await machine.waitForConsole('Access Denied', 120);
  await machine.powerOff();
  expect(await timelineOf(lab(), machine)).toContain('netboot.secureBoot: true');

  await lab().register(machine, { netboot: { secureBoot: true } });
  machine.powerOn();
  await machine.waitForConsole('Ingot: starting the agent', 120);
  expect(await installed()).toContain('SecureBoot 1');
  expect(await machine.waitForConsole('SIGNED IMAGE BOOTED: ', 300)).toMatch(/^x86_64, secure boot enabled/i);
  expect(await timelineOf(lab(), machine)).toMatch(/sent shimx64\.efi.*sent grubnetx64\.efi.*sent vmlinuz/s);
});

test('Secure Boot and HTTP boot work together, with TFTP blocked', async () => {
  await blockTftp();
  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true, netbootsBy: 'http' });
  await lab().register(machine, { netboot: { secureBoot: true } });
  const installed = await startInstall(lab(), machine, await signedImage(lab(), 'x86_64'), SECURE_BOOT);
  machine.powerOn();
  await machine.waitForConsole('Ingot: starting the agent', 120);
  expect(await installed()).toContain('SecureBoot 1');
  expect(await machine.waitForConsole('SIGNED IMAGE BOOTED: ', 300)).toMatch(/secure boot enabled/i);
});

test('an arm64 machine is told which image is missing, and installs from the same server once that is built', async () => {
  await requirePackages('lab-extended');
  const machine = await machineIn(lab(), { arch: 'aarch64', firmware: 'uefi', memoryMiB: 1024 });
  await lab().register(machine);
  machine.powerOn();
  await expect
    .poll(() => timelineOf(lab(), machine), { timeout: 120_000, interval: 3000 })
    .toMatch(/dhcp .*no boot image for aarch64.*ingot os build --arch aarch64/);
  await machine.powerOff();

  // Outside the lab's network, which has no route to Debian's packages.
  await run(process.execPath, [ingotProgram, 'os', 'build', '--arch', 'aarch64', '--data-dir', lab().server.dataDir]);
  const installed = await startInstall(lab(), machine, await signedImage(lab(), 'aarch64'), 'uname -m');
  machine.powerOn();
  await machine.waitForConsole('Ingot: starting the agent', 120);
  expect(await installed()).toContain('aarch64');
  await machine.waitForConsole('SIGNED IMAGE BOOTED: aarch64', 300);
});
