import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import type { Hardware } from '../../../src/contract/schema/hardware.ts';
import { isFinished, type Workflow } from '../../../src/contract/schema/workflow.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { useLab } from '../support.ts';
import { debianInstaller } from './debian-mirror.ts';

const lab = useLab();
let mirrorHost: string;

beforeAll(async () => {
  const { kernel, initrd, mirror } = await debianInstaller();
  await lab().startServer();
  mirrorHost = new URL(await lab().serve(mirror)).host;
  await lab().ingot(['image', 'add', 'di-kernel', kernel, '--type', 'kernel']);
  await lab().ingot(['image', 'add', 'di-initrd', await lab().serve(initrd), '--type', 'initrd']);
});

/** Lets apt use an unsigned mirror, and builds the initramfs only once, since each build takes minutes under emulation. */
const LAB_HOOK = `#!/bin/sh
echo 'Acquire::AllowInsecureRepositories 1; DPkg::Options { "--force-confold"; };' >/target/etc/apt/apt.conf.d/lab
mkdir -p /target/etc/initramfs-tools
echo update_initramfs=no >/target/etc/initramfs-tools/update-initramfs.conf
`;

/** The lab's mirror is small, and the lab has no clock server. The early command also names the wrong disk. */
const LAB_ANSWERS = `d-i debian-installer/allow_unauthenticated boolean true
d-i partman/early_command string echo ${btoa(LAB_HOOK)} | base64 -d >/usr/lib/base-installer.d/99lab; \\
  chmod +x /usr/lib/base-installer.d/99lab; debconf-set partman-auto/disk /dev/vda
d-i apt-setup/services-select multiselect
d-i apt-setup/non-free-firmware boolean false
d-i apt-setup/enable-source-repositories boolean false
d-i clock-setup/ntp boolean false
d-i base-installer/install-recommends boolean false
d-i base-installer/initramfs-tools/driver-policy select dep
d-i pkgsel/run_tasksel boolean false
d-i pkgsel/upgrade select none
`;

async function install(machine: Machine, name: string, preseed: string) {
  const params = join(lab().directory, `${name}.json`);
  const files = { kernel: 'di-kernel', initrd: 'di-initrd' };
  // grub-install puts shim in front of a signed GRUB only. That is a recommended package, and the lab installs none.
  const packages = ['grub-efi-amd64-signed'];
  await writeFile(params, JSON.stringify({ ...files, mirrorHost, sshKeys: [lab().sshKey], packages, preseed }));
  const target = ['-t', 'debian-installer', '-r', machine.name, '--name', name];
  await lab().ingot(['workflow', 'create', ...target, '--params-file', params]);
  // An empty drive, as most servers have one from their BMC.
  machine.powerOn(['-device', 'ide-cd']);
  const statusOf = async () => (await lab().get<Workflow>('workflow', name)).status;
  await expect
    .poll(async () => isFinished((await statusOf()).state), { timeout: 3_300_000, interval: 15_000 })
    .toBe(true);
  return { status: await statusOf(), log: await lab().ingot(['workflow', 'logs', name]) };
}

const digestOf = (path: string) => run('sha256sum', [path]);

test('a bad answer file ends as a failure with its log, and the machine does not install again', async () => {
  const machine = await lab().addMachine({ memoryMiB: 1024 });
  onTestFinished(() => machine.powerOff());
  await lab().register(machine);
  const { status, log } = await install(machine, 'bad', `${LAB_ANSWERS}nonsense\n`);

  expect(status.state).toBe('failed');
  expect(status.message).toContain('it stopped at preseed/load_error (Failed to process the preconfiguration file)');
  expect(log).toContain('Error parsing preconfiguration file');
  expect(log).not.toContain('debconf: -->');
  expect((await lab().get<Hardware>('hardware', machine.name)).status.installed).toBeUndefined();
  await machine.waitForConsole('this install has ended');
  await machine.waitForConsole('going on to the disk');
  expect(await lab().ingot(['hardware', 'explain', machine.name])).toContain('preseed/load_error');
});

test("Debian's installer takes the chosen disk, spares the first, and ends in an SSH login", async () => {
  const machine = await lab().addMachine({
    firmware: 'uefi',
    memoryMiB: 1024,
    disks: [{ sizeGiB: 0.25 }, { sizeGiB: 12 }],
  });
  // Left to itself, partman takes over both of these partitions.
  const other = machine.hardware.disks[0]?.path as string;
  await run('sfdisk', ['-q', other], {
    input: 'label: gpt\nstart=1MiB,size=100MiB,type=U\nstart=101MiB,size=100MiB,type=S\n',
  });
  await run('mkfs.fat', ['-F', '32', '--offset', '2048', other, '102400']);
  await run('sh', [
    '-ec',
    'truncate -s 100M "$1.swap"; mkswap -q "$1.swap"; dd if="$1.swap" of="$1" bs=1M seek=101 count=1 conv=notrunc',
    'sh',
    other,
  ]);
  const before = await digestOf(other);
  await lab().register(machine, { disks: [{ serial: 'disk1' }] });
  const { status, log } = await install(machine, 'good', `${LAB_ANSWERS}d-i partman-auto/disk string /dev/vda\n`);

  expect(status, log.slice(-8000)).toMatchObject({ state: 'success' });
  expect.soft(log).toContain('/dev/sr0 is read-only');
  expect.soft(log).toMatch(/running preseed command ingot\/late_command:\n/);
  expect(await digestOf(other)).toBe(before);
  const shown = await lab().ssh(
    machine,
    'hostname; lsblk -no PKNAME $(findmnt -no SOURCE /); ip -br address show nic0; sudo efibootmgr',
  );
  expect.soft(shown).toMatch(new RegExp(`^${machine.name}\nvdb\nnic0 +UP +${machine.address}/`));
  const first = /^BootOrder: (\w+)/m.exec(shown)?.[1];
  expect.soft(shown).toMatch(new RegExp(`^Boot${first}.*PXEv4`, 'm'));
  expect
    .soft(await lab().ssh(machine, 'sudo cat /sys/firmware/efi/efivars/IngotLoader-*'))
    .toContain('\\EFI\\debian\\shimx64.efi');
  // debconf's lines hold the answers. Only those of the progress bar may come between Ingot's last hook and the copy.
  const kept = await lab().ssh(machine, 'sudo grep -e "debconf: -->" -e "Menu item .pkgsel" /var/log/installer/syslog');
  expect
    .soft(kept.split('\n').filter((line) => line && !/--> (PROGRESS|SUBST finish-install\/progress|X_SAVE)/.test(line)))
    .toEqual([expect.stringContaining("Menu item 'pkgsel' selected")]);
  expect(readFileSync(machine.consolePath, 'utf8').match(/running "installer"/g)).toHaveLength(1);
  expect(await lab().ingot(['workflow', 'events', 'good'])).toMatch(
    /partitioning.*installing the base system.*installing GRUB/s,
  );
  expect((await lab().get<Hardware>('hardware', machine.name)).status.installed?.workflow).toBe('good');
});
