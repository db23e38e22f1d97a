import { beforeAll, expect, test } from 'vitest';
import { debianImage } from '../../../../src/apps/lab/images/debian.ts';
import { subnet6 } from '../../../../src/apps/lab/network.ts';
import { useLab } from '../../support.ts';
import { marker, markerImage } from '../marker-image.ts';
import { advertiseAsDocumented, machineIn, SECURE_BOOT, signedImage, startInstall, timelineOf } from './support.ts';

const lab = useLab(subnet6);

beforeAll(async () => {
  await advertiseAsDocumented(lab());
  await lab().startServer();
});

test('with no IPv4 at all, a machine boots by PXE, takes Debian from the library, reports in and reads its metadata', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', netbootsBy: 'pxe6' });
  await lab().register(machine);
  await lab().ingot(['image', 'add', 'debian', await lab().serve((await debianImage()).path)]);
  const params = ['-p', 'image=debian', '-p', `sshKeys=${lab().sshKey}`];
  await lab().ingot(['workflow', 'create', '-t', 'linux', '-r', machine.name, '--name', 'install', ...params]);
  machine.powerOn();
  await machine.waitForConsole('Ingot: starting the agent', 150);
  await machine.waitForConsole('asking for an address by DHCPv6', 150);
  await lab().ingot(['workflow', 'wait', 'install', '--timeout', '12m']);

  const url = `http://[${subnet6.serverAddress}]:42180/2009-04-04/meta-data/hostname`;
  expect((await lab().ssh(machine, `busybox wget -qO- ${url}`)).trim()).toBe(machine.name);
  expect(await lab().ssh(machine, 'ip -4 address show scope global')).toBe('');
  expect(await timelineOf(lab(), machine)).toMatch(
    /leased 2001:db8::101, with iPXE.*sent snponly\.efi to 2001:db8::101/s,
  );
});

test('a machine with an address from the pool installs by HTTP boot over IPv6', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', netbootsBy: 'http' });
  await lab().register(machine, { interfaces: [{ mac: machine.hardware.nics[0].mac }] });
  const installed = await startInstall(lab(), machine, await markerImage(), 'ip -6 address');
  machine.powerOn();
  await machine.waitForConsole('Start HTTP Boot over IPv6', 180);
  await machine.waitForConsole('Ingot: starting the agent', 150);
  expect(await installed()).toMatch(/ 2001:db8::1[\da-f]{3}\/128 /);
  await machine.waitForConsole(marker, 400);
});

test('Secure Boot works over IPv6', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true, netbootsBy: 'pxe6' });
  await lab().register(machine, { netboot: { secureBoot: true } });
  const installed = await startInstall(lab(), machine, await signedImage(lab(), 'x86_64'), SECURE_BOOT);
  machine.powerOn();
  await machine.waitForConsole('Ingot: starting the agent', 150);
  expect(await installed()).toContain('SecureBoot 1');
  await machine.waitForConsole('SIGNED IMAGE BOOTED: ', 300);
});
