import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Workflow } from '../../../../src/contract/schema/workflow.ts';
import { useLab } from '../../support.ts';
import { marker, markerImage } from '../marker-image.ts';
import { machineIn, storedVariable } from './support.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

/** OVMF prints this whenever it tries an entry of its boot order. */
const FIRMWARE = 'BdsDxe: ';
const statusOf = async (name: string) => (await lab().get<Workflow>('workflow', name)).status;

test('the stock template jumps into the installed kernel, and the next boot goes through its UEFI entry', async () => {
  const machine = await machineIn(lab(), { firmware: 'uefi', bmc: true });
  await lab().register(machine);
  await lab().install(machine, 'jump', await markerImage(), ['-p', 'kexec=true']);
  await expect.poll(() => machine.isOn, { timeout: 60_000 }).toBe(true);
  await machine.waitForConsole('running "restart"', 400);
  const cmdline = await machine.waitForConsole(`${marker}: `, 200);
  expect(cmdline).toMatch(/^root=LABEL=root rw console=ttyS0/);
  expect(machine.console.split('running "restart"')[1]).not.toContain(FIRMWARE);
  expect((await statusOf('jump')).message).toContain('to boot its operating system');

  expect((await storedVariable(machine, 'IngotLoader')).toString()).toBe('\\EFI\\BOOT\\BOOTX64.EFI');
  await machine.monitor('system_reset');
  await machine.waitForConsole(FIRMWARE, 120);
  // Only GRUB's own argument is new.
  expect((await machine.waitForConsole(`${marker}: `, 300)).replace(/^BOOT_IMAGE=\S+ /, '')).toBe(cmdline);
});

test('a kernel that Secure Boot does not trust is left to the firmware, with a warning', async () => {
  const disk = await readFile((await markerImage()).rawPath);
  // A byte of the kernel's version text, which its signature covers.
  const header = disk.indexOf('\x55\xaa\xeb\x6aHdrS', 0, 'latin1') + 2;
  disk[header + disk.readUInt16LE(header + 0x0e)] ^= 1;
  const path = join(lab().directory, 'untrusted.raw');
  await writeFile(path, disk);

  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true });
  await lab().register(machine, { netboot: { secureBoot: true } });
  await lab().install(machine, 'refused', { path }, ['-p', 'kexec=true', '-p', 'skipCheck=true']);
  machine.powerOn();
  await machine.waitForConsole('"restart" done', 400);
  await machine.waitForConsole(FIRMWARE, 120);
  const { state, warnings } = await statusOf('refused');
  expect(state).toBe('running');
  expect(warnings?.at(-1)?.message).toMatch(/restarts through its firmware: .*kexec_file_load failed/s);
});
