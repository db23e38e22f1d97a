import { beforeAll, expect, test } from 'vitest';
import type { Machine } from '../../../../src/apps/lab/machine.ts';
import { useLab } from '../../support.ts';
import { machineIn, preinstall, SECURE_BOOT, signedImage, storedVariable } from './support.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

const levelOf = async (machine: Machine) => String(await storedVariable(machine, 'SbatLevel'));

async function withOlderSystem(netboot: object = {}) {
  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true });
  await preinstall(machine, await signedImage(lab(), 'x86_64', { vendor: 'debian', olderGrub: true }));
  await lab().register(machine, { netboot: { secureBoot: true, ...netboot } });
  return machine;
}

async function runAgent(machine: Machine, ...more: object[]) {
  const { name } = machine;
  const actions = [{ name: 'look', uses: 'run', with: { script: SECURE_BOOT } }, ...more];
  await lab().apply('Template', name, { tasks: [{ name: 'visit', actions }] });
  await lab().apply('Workflow', name, { template: name, hardware: name });
  machine.powerOn();
  // Soon after another boot, GRUB may get no script. It then restarts the machine, after about two minutes.
  await machine.waitForConsole('Ingot: starting the agent', 400);
  await lab().ingot(['workflow', 'wait', name, '--timeout', '5m']);
}

test('after the agent has run, a system with a GRUB from before 2025 still boots under Secure Boot', async () => {
  const machine = await withOlderSystem();
  machine.powerOn([], false);
  await machine.waitForConsole('SIGNED IMAGE BOOTED', 180);
  await machine.powerOff();
  const before = await levelOf(machine);
  expect(before).toContain('grub,3');

  await runAgent(machine, { name: 'restart', uses: 'reboot' });
  expect(await lab().ingot(['workflow', 'logs', machine.name])).toContain('SecureBoot 1');
  expect(await levelOf(machine)).toBe(before);
  expect(await machine.waitForConsole('SIGNED IMAGE BOOTED: ', 400)).toMatch(/secure boot enabled/i);
});

test('the latest shim revokes that GRUB; the default one still boots there, and boot-entry says what is wrong', async () => {
  const machine = await withOlderSystem({ latestShim: true, fallThrough: 'sanboot' });
  machine.powerOn();
  await machine.waitForConsole('Ingot: going on to the disk', 120);
  await expect.poll(() => machine.console, { timeout: 60_000 }).toContain('Security Violation');
  await machine.powerOff();
  const raised = await levelOf(machine);
  expect(raised).toContain('grub,5');

  await lab().register(machine, { netboot: { secureBoot: true, latestShim: false } });
  await expect(runAgent(machine, { name: 'entry', uses: 'boot-entry' })).rejects.toThrow();
  expect(await lab().ingot(['workflow', 'get', machine.name, '-o', 'json'])).toContain(
    'refuse /EFI/debian/grubx64.efi: it is generation 4 of grub, and this machine requires 5',
  );
  expect(await levelOf(machine)).toBe(raised);
});
