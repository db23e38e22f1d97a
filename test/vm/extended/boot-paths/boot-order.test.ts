import { beforeAll, expect, test } from 'vitest';
import type { Machine } from '../../../../src/apps/lab/machine.ts';
import { useLab } from '../../support.ts';
import { machineIn, preinstall, signedImage, storedVariable } from './support.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

/** Its firmware is set, once, to netboot first. From then on the order is whatever its NVRAM holds. */
async function netbootingMachine(secureBoot = false, disks = [{}]) {
  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot, disks });
  machine.powerOn();
  await expect.poll(() => machine.console, { timeout: 120_000 }).toContain('Start PXE over IPv4');
  await machine.powerOff();
  machine.hardware.keepsBootOrder = true;
  await lab().register(machine, { netboot: { secureBoot } });
  return machine;
}

/** The labels of its boot entries, in order. */
async function bootOrder(machine: Machine) {
  const ids = (await storedVariable(machine, 'BootOrder')).swap16().toString('hex').toUpperCase().match(/.{4}/g) ?? [];
  const entries = await Promise.all(ids.map((id) => storedVariable(machine, `Boot${id}`)));
  return entries.map((entry) => entry.toString('utf16le', 6).split('\0')[0]);
}

async function bootsThroughIngot(machine: Machine) {
  await machine.waitForConsole('Ingot: going on to the disk', 120);
  await machine.waitForConsole('SIGNED IMAGE BOOTED', 180);
  await machine.powerOff();
}

test.each([
  ['iPXE', 'ubuntu', false],
  ['GRUB', 'rocky', true],
])('%s starts a system that is there already, and the network stays first', async (_, vendor, secureBoot) => {
  const machine = await netbootingMachine(secureBoot);
  await preinstall(machine, await signedImage(lab(), 'x86_64', { vendor }));
  machine.powerOn();
  await bootsThroughIngot(machine);
  expect((await bootOrder(machine))[0]).toContain('PXEv4');
});

test('iPXE starts the first disk, although the second has a shim that it looks for', async () => {
  const machine = await netbootingMachine(false, [{}, {}]);
  await preinstall(machine, await signedImage(lab(), 'x86_64'));
  await preinstall(machine, await signedImage(lab(), 'x86_64', { vendor: 'ubuntu' }), 1);
  machine.powerOn();
  await bootsThroughIngot(machine);
  expect(machine.console.match(/^Booting .*SAN device.*/gm)?.at(-1)).toBe('Booting from SAN device 0x80');
});

test('a system of an unknown vendor is installed without boot-entry, and then another with it', async () => {
  const machine = await netbootingMachine();
  for (const [vendor, more] of [
    ['acme', []],
    ['other', [{ name: 'entry', uses: 'boot-entry' }]],
  ] as const) {
    const image = await lab().serve((await signedImage(lab(), 'x86_64', { vendor })).path);
    const actions = [{ name: 'write', uses: 'write-image', with: { image } }, ...more, { name: 'go', uses: 'reboot' }];
    await lab().apply('Template', vendor, { tasks: [{ name: 'install', actions }] });
    await lab().ingot(['workflow', 'create', '-t', vendor, '-r', machine.name, '--name', vendor, '--yes']);
    machine.powerOn();
    await machine.waitForConsole('Ingot: starting the agent', 120);
    await lab().ingot(['workflow', 'wait', vendor, '--timeout', '5m']);
    await bootsThroughIngot(machine);
    const order = await bootOrder(machine);
    expect(order.slice(0, 2)).toEqual([expect.stringContaining('PXEv4'), `Ingot: ${vendor}`]);
    expect(order).not.toContain(vendor);
  }
});

test('a repair keeps the entries, and an install on another disk replaces them', async () => {
  const machine = await netbootingMachine(false, [{}, {}]);
  await lab().register(machine, { disks: [{ serial: 'disk0' }] });
  const write = async (vendor: string, serial: string) => {
    const image = await lab().serve((await signedImage(lab(), 'x86_64', { vendor })).path);
    return { uses: 'write-image', with: { image, disk: { serial } } };
  };
  const mirror = { uses: 'boot-entry', with: { disks: [{ serial: 'disk0' }, { serial: 'disk1' }] } };
  const repair = { uses: 'run', with: { script: 'dd if=/dev/zero of=/dev/vda bs=1M seek=1000 count=1 conv=fsync' } };
  for (const [name, steps, entries] of [
    ['mirror', [await write('acme', 'disk0'), await write('acme', 'disk1'), mirror], ['Ingot: acme', 'Ingot: acme 2']],
    ['repair', [repair], ['Ingot: acme', 'Ingot: acme 2']],
    ['move', [await write('other', 'disk1')], ['Ingot: other']],
  ] as const) {
    const actions = [...steps, { uses: 'reboot' }].map((action, index) => ({ name: `step ${index}`, ...action }));
    await lab().apply('Template', name, { tasks: [{ name, actions }] });
    await lab().ingot(['workflow', 'create', '-t', name, '-r', machine.name, '--name', name, '--yes']);
    machine.powerOn();
    await lab().ingot(['workflow', 'wait', name, '--timeout', '6m']);
    await bootsThroughIngot(machine);
    expect((await bootOrder(machine)).filter((label) => label.startsWith('Ingot'))).toEqual(entries);
  }
  expect(machine.console).toContain('Booting \\EFI\\other\\shimx64.efi');
});
