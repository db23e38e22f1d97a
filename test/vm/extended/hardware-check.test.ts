import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { Chassis } from '../../../src/apps/lab/bmc/chassis.ts';
import { PROFILES } from '../../../src/apps/lab/bmc/redfish/profiles.ts';
import { RedfishSimulator } from '../../../src/apps/lab/bmc/redfish.ts';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { ingotProgram } from '../../../src/apps/lab/server.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { useLab } from '../support.ts';
import { machineIn } from './boot-paths/support.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

/** Runs the check and then the replay of its report, as docs/hardware-check.md gives them. */
async function check(machine: Machine) {
  const [disk] = machine.hardware.disks;
  const before = await run('cksum', [disk.path]);
  const file = join(lab().directory, `${machine.name}.json`);
  const said = await lab().ingot(['hardware', 'check', machine.name, '--yes', '--timeout', '5m', '--file', file]);
  const replayed = await run(process.execPath, [ingotProgram, 'demo', '--replay', file]);
  console.log(said, replayed);
  expect(replayed).toContain('the same results');
  expect([machine.isOn, await run('cksum', [disk.path])]).toEqual([false, before]);
  const report = await readFile(file, 'utf8');
  for (const text of [machine.name, '192.0.2.', '198.51.', '52:54:', disk.serial]) expect(report).not.toContain(text);
  return said;
}

test('a machine with Redfish passes every step, and its disk is untouched', async () => {
  const { network, directory } = lab();
  const machine = await machineIn(lab(), { disks: [{ sizeGiB: 1, serial: 'CHECKED-1' }] });
  const login = { username: 'admin', password: 'lab-only' };
  const bmc = new RedfishSimulator(new Chassis(machine), login, undefined, PROFILES.ilo5);
  bmc.download = async (url) => {
    const path = join(directory, machine.name, 'disc.iso');
    await network.run('curl', ['-sf', '--noproxy', '*', '-o', path, url]);
    return path;
  };
  await network.ip('address add 198.51.100.1/32 dev lo');
  (await network.listen('198.51.100.1', 80)).on('connection', (socket) => bmc.server.emit('connection', socket));
  await lab().register(machine, { bmc: { address: 'redfish+http://198.51.100.1', ...login }, firmware: 'bios' });
  expect((await check(machine)).match(/ {2}passed /g)).toHaveLength(8);
  expect([bmc.chassis.once, bmc.chassis.disc]).toEqual([undefined, undefined]);
});

test('a machine with IPMI passes every step but those of virtual media', async () => {
  const machine = await machineIn(lab(), { bmc: true, disks: [{ sizeGiB: 1, serial: 'CHECKED-2' }] });
  await lab().register(machine);
  const said = await check(machine);
  expect(said).toMatch(/Netboot +passed.*Virtual media +not supported.*Inventory +passed/s);
});
