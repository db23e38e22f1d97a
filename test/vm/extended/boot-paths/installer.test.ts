import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Lab } from '../../../../src/apps/lab/lab.ts';
import type { Machine } from '../../../../src/apps/lab/machine.ts';
import { subnet6 } from '../../../../src/apps/lab/network.ts';
import { mediaArguments } from '../../../../src/apps/lab/qemu.ts';
import { isFinished, type Workflow } from '../../../../src/contract/schema/workflow.ts';
import { useLab } from '../../support.ts';
import { debianInstaller } from '../debian-mirror.ts';
import { nicOnTrunk } from '../trunk.ts';
import { advertiseAsDocumented, machineIn } from './support.ts';

// A whole install takes 20 minutes under emulation. The report of a bad answer file shows in two that Debian's
// installer has started, has taken over the agent's network, and reaches the server.

async function addInstaller(lab: Lab) {
  const { kernel, initrd } = await debianInstaller();
  await lab.ingot(['image', 'add', 'kernel', kernel, '--type', 'kernel']);
  await lab.ingot(['image', 'add', 'initrd', initrd, '--type', 'initrd']);
}

/** Returns the workflow's log. */
async function expectReport(lab: Lab, { name }: Machine, powerOn: () => void) {
  const params = { kernel: 'kernel', initrd: 'initrd', sshKeys: [lab.sshKey], preseed: 'nonsense\n' };
  await lab.apply('Workflow', name, { template: 'debian-installer', hardware: name, params });
  powerOn();
  const statusOf = async () => (await lab.get<Workflow>('workflow', name)).status;
  await expect.poll(async () => isFinished((await statusOf()).state), { timeout: 420_000, interval: 5000 }).toBe(true);
  expect((await statusOf()).message).toContain('it stopped at preseed/load_error');
  return lab.ingot(['workflow', 'logs', name]);
}

describe("with no DHCP server, Debian's installer reports", () => {
  const lab = useLab();
  beforeAll(async () => {
    await lab().startServer('external');
    await addInstaller(lab());
  });

  async function stickFor({ name }: Machine) {
    const path = join(lab().directory, `${name}.iso`);
    await lab().ingot(['hardware', 'iso', name, '--file', path]);
    return mediaArguments(path, 'usb-stick');
  }

  test('from a static address', async () => {
    const machine = await machineIn(lab(), { memoryMiB: 1024 });
    await lab().register(machine);
    const stick = await stickFor(machine);
    await expectReport(lab(), machine, () => machine.powerOn(stick, false));
  });

  test('from a tagged VLAN', async () => {
    const machine = await machineIn(lab(), { memoryMiB: 1024, nics: [] });
    const mac = '52:54:00:00:99:00';
    await lab().register(machine, { netboot: { vlan: 300 } }, { mac });
    const devices = [...(await stickFor(machine)), ...(await nicOnTrunk(lab(), mac, 300))];
    await expectReport(lab(), machine, () => machine.powerOn(devices, false));
  });
});

describe("with no IPv4, Debian's installer reports", () => {
  const lab = useLab(subnet6);
  beforeAll(async () => {
    await advertiseAsDocumented(lab());
    await lab().startServer();
    await addInstaller(lab());
  });

  test('under Secure Boot', async () => {
    const machine = await machineIn(lab(), { memoryMiB: 1024, firmware: 'uefi', secureBoot: true, netbootsBy: 'pxe6' });
    await lab().register(machine, { netboot: { secureBoot: true } });
    expect(await expectReport(lab(), machine, () => machine.powerOn())).toMatch(/secure boot enabled/i);
  });
});
