import { copyFile, mkdir, readFile, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Lab } from '../../../../src/apps/lab/lab.ts';
import type { Machine, MachineOptions } from '../../../../src/apps/lab/machine.ts';
import { efiSuffix } from '../../../../src/contract/schema/boot-image.ts';
import { bootDirectory } from '../../../../worker-agent/os/build.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { cpioArchive } from '../../../../worker-agent/os/cpio.ts';

export const SECURE_BOOT =
  'cat /sys/firmware/efi/efivars/SecureBoot-* | tail -c 1 | od -An -tu1 | xargs echo SecureBoot';

const INIT = `#!/bin/busybox sh
/bin/busybox --install -s /bin
echo "SIGNED IMAGE BOOTED: $(uname -m), $(dmesg | grep -io 'secure boot [a-z]*abled' | head -n 1)"
while :; do sleep 3600; done
`;

/** A disk with the boot image's own shim, GRUB, kernel and busybox, which prints what it runs on. */
export async function signedImage(lab: Lab, arch: 'x86_64' | 'aarch64') {
  const from = (name: string) => join(bootDirectory(lab.server.dataDir, arch), name);
  const [esp, disk] = [join(lab.directory, `esp-${arch}`), join(lab.directory, `signed-${arch}.raw`)];
  const suffix = efiSuffix[arch];
  for (const path of ['EFI/BOOT', 'grub']) await mkdir(join(esp, path), { recursive: true });
  await copyFile(from(`shim${suffix}.efi`), join(esp, `EFI/BOOT/BOOT${suffix.toUpperCase()}.EFI`));
  await copyFile(from(`grubnet${suffix}.efi`), join(esp, `EFI/BOOT/grub${suffix}.efi`));
  await copyFile(from('vmlinuz'), join(esp, 'vmlinuz'));
  // The archive with busybox comes before that with the root filesystem, whose header has 110 bytes.
  const initramfs = await readFile(from('initramfs.img'));
  const busyboxArchive = initramfs.subarray(0, initramfs.indexOf('root.squashfs\0') - 110);
  const init = cpioArchive([{ path: 'init', data: Buffer.from(INIT), executable: true }]);
  await writeFile(join(esp, 'initrd'), [busyboxArchive, init]);
  const serial = arch === 'x86_64' ? 'ttyS0' : 'ttyAMA0';
  await writeFile(join(esp, 'grub/grub.cfg'), `linux /vmlinuz console=${serial} quiet panic=5\ninitrd /initrd\nboot\n`);
  await writeFile(disk, '');
  await truncate(disk, 64 << 20);
  await run('sfdisk', ['--no-tell-kernel', disk], { input: 'label: gpt\nstart=2048, size=60MiB, type=uefi\n' });
  await run('mkfs.fat', ['--offset', '2048', disk, String(60 << 10)]);
  await run('sh', ['-c', 'mcopy -s -i "$0@@1M" "$1"/* ::', disk, esp]);
  return { path: disk };
}

/** A machine that is switched off when the test ends. */
export async function machineIn(lab: Lab, options: MachineOptions) {
  const machine = await lab.addMachine(options);
  onTestFinished(() => machine.powerOff());
  return machine;
}

/** Creates a workflow that runs a script, writes the image and restarts. Returns a function that waits for it and gives its logs. */
export async function startInstall(lab: Lab, { name }: Machine, image: { path: string }, script = 'true') {
  const actions = [
    { name: 'look', uses: 'run', with: { script } },
    { name: 'write', uses: 'write-image', with: { image: await lab.serve(image.path) } },
    { name: 'restart', uses: 'reboot' },
  ];
  await lab.apply('Template', name, { tasks: [{ name: 'install', actions }] });
  await lab.apply('Workflow', name, { template: name, hardware: name });
  return async () => {
    await lab.ingot(['workflow', 'wait', name, '--timeout', '8m']);
    return lab.ingot(['workflow', 'logs', name]);
  };
}

export const timelineOf = (lab: Lab, { name }: Machine) => lab.ingot(['hardware', 'explain', name, '--all']);
