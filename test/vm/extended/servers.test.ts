import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { ingotProgram } from '../../../src/apps/lab/server.ts';
import type { Hardware } from '../../../src/contract/schema/hardware.ts';
import { bootDirectory } from '../../../worker-agent/os/build.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { ACCEPTED_GAPS, missingFirmware } from '../firmware.ts';
import { useLab } from '../support.ts';
import { machineIn, startInstall } from './boot-paths/support.ts';
import { marker, markerImage } from './marker-image.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

/** Prints the driver of the NIC that has the address, and those of the SCSI controllers. */
const DRIVERS = `nic=$(ip -4 -o address show scope global | cut -d' ' -f2)
echo "$nic by $(basename $(readlink /sys/class/net/$nic/device/driver))"; cat /sys/class/scsi_host/*/proc_name`;

const inventoryOf = async ({ name }: Machine) => (await lab().get<Hardware>('hardware', name)).status.inventory;

test('a RAID controller, a BMC on SSIF, and four Intel ports of which the second netboots and links 30 s late', async () => {
  const machine = await machineIn(lab(), {
    nics: ['e1000e', 'e1000e', 'e1000e', 'e1000e'],
    bootNic: 1,
    disks: [{ bus: 'megasas-gen2' }],
    bmc: true,
    bmcInBand: 'ssif',
  });
  const { mac } = machine.hardware.nics[1];
  await lab().register(machine);
  const finished = await startInstall(lab(), machine, await markerImage(), DRIVERS);
  await expect.poll(() => machine.isOn, { timeout: 60_000 }).toBe(true);

  await machine.waitForConsole('loading drivers', 240);
  await machine.monitor('set_link nic1 off');
  await machine.waitForConsole(`eth1 (${mac}): waiting for a link`, 120);
  await sleep(30_000);
  await machine.monitor('set_link nic1 on');
  expect(await machine.waitForConsole('eth1: address ', 60)).toContain(machine.address);

  const logs = await finished();
  expect(logs).toContain('eth1 by e1000e');
  expect(logs).toContain('megaraid_sas');
  expect(await inventoryOf(machine)).toMatchObject({ bmc: { address: machine.bmc?.options.host } });
  await machine.waitForConsole(marker, 180);
});

test('NVMe with 4096-byte sectors takes only an image made for them, and the console is ttyS1', async () => {
  const [wrong, right] = [await markerImage(), await markerImage({ sectorSize: 4096, serialPort: 'ttyS1' })];
  const disks = [{ bus: 'nvme' as const, sectorSize: 4096 as const, sizeGiB: 1 }];
  const machine = await machineIn(lab(), { firmware: 'uefi', nics: ['e1000'], disks, serialPort: 'ttyS1' });
  await lab().register(machine);
  const actions = [{ name: 'write', uses: 'write-image', with: { image: await lab().serve(wrong.path) } }];
  await lab().apply('Template', 'small-sectors', { tasks: [{ name: 'install', actions }] });
  await lab().apply('Workflow', 'small-sectors', { template: 'small-sectors', hardware: machine.name });
  machine.powerOn();

  await machine.waitForConsole('starting the agent', 300);
  await expect(lab().ingot(['workflow', 'wait', 'small-sectors', '--timeout', '3m'])).rejects.toThrow(
    /512-byte sectors.*4096-byte sectors/,
  );
  await expect(run('cmp', ['--bytes=1GiB', machine.hardware.disks[0].path, '/dev/zero'])).resolves.toBe('');

  const finished = await startInstall(lab(), machine, right, DRIVERS);
  expect(await finished()).toContain('eth0 by e1000\n');
  expect(await machine.waitForConsole(marker, 240)).toContain('console=ttyS1');
});

// Last, because it replaces the lab's boot image.
test("a SAS controller, with the backports' kernel in 512 MB, which a later build keeps", async () => {
  const build = (...flags: string[]) =>
    run(process.execPath, [ingotProgram, 'os', 'build', '--data-dir', lab().server.dataDir, ...flags]);
  const [, version] = (await build('--kernel', 'backports')).match(/with Linux (\S+)/) ?? [];
  expect(version.localeCompare(lab().bootImage.kernelVersion, 'en', { numeric: true })).toBe(1);
  expect(await build()).toMatch(new RegExp(`with Linux ${version.replace('+', '\\+')} .*With kernel: backports`, 's'));
  // Debian's backports do not have these yet.
  const notPackaged = /^(qt2025-|rtl_nic\/rtl815[79]-)/;
  const missing = await missingFirmware(join(bootDirectory(lab().server.dataDir), 'initramfs.img'));
  expect(missing.filter((name) => !ACCEPTED_GAPS[name] && !notPackaged.test(name))).toEqual([]);

  const machine = await machineIn(lab(), { disks: [{ bus: 'mptsas1068' }], memoryMiB: 512 });
  await lab().register(machine);
  const finished = await startInstall(lab(), machine, await markerImage(), `uname -r; ${DRIVERS}`);
  machine.powerOn();
  await machine.waitForConsole('starting the agent', 240);
  const logs = await finished();
  expect(logs).toContain(version);
  expect(logs).toContain('mptsas');
  await machine.waitForConsole(marker, 180);
});
