import { copyFile, mkdir, mkdtemp, readFile, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Lab } from '../../../../src/apps/lab/lab.ts';
import type { Machine, MachineOptions } from '../../../../src/apps/lab/machine.ts';
import { efiSuffix } from '../../../../src/contract/schema/boot-image.ts';
import { cpioArchive } from '../../../../src/imaging/cpio.ts';
import { bootDirectory } from '../../../../worker-agent/os/build.ts';
import { cached } from '../../../../worker-agent/os/cache.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { extractPinned } from '../../../../worker-agent/os/loaders.ts';
import { blocksIn } from '../../../docs/pages.ts';

export const SECURE_BOOT =
  'cat /sys/firmware/efi/efivars/SecureBoot-* | tail -c 1 | od -An -tu1 | xargs echo SecureBoot';

const OTHER_PACKAGES = {
  fallback: {
    path: 'pool/main/s/shim-helpers-amd64-signed/shim-helpers-amd64-signed_1+15.8+1~deb11u1_amd64.deb',
    sha256: '4fe444d5f3037474547e22265a7d5acc20dee49a4664ad4bac90435b8a151532',
    file: 'usr/lib/shim/fbx64.efi.signed',
  },
  grub: {
    path: 'pool/main/g/grub-efi-amd64-signed/grub-efi-amd64-signed_1+2.06+3~deb11u6_amd64.deb',
    sha256: 'c9c35183298a0f4b4c61b2b8bd639137eda46f0856ab647cbcf64773464ddcec',
    file: 'usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed',
  },
};

const INIT = `#!/bin/busybox sh
/bin/busybox --install -s /bin
echo "SIGNED IMAGE BOOTED: $(uname -m), $(dmesg | grep -io 'secure boot [a-z]*abled' | head -n 1)"
while :; do sleep 3600; done
`;

/** Debian's signed fallback program, and the GRUB of Debian 11, which is of the generation before 2025. */
export function otherLoaders() {
  return cached({ name: 'other-loaders', inputs: [], settings: OTHER_PACKAGES }, async (output, scratch) => {
    for (const [name, { path, sha256, file }] of Object.entries(OTHER_PACKAGES)) {
      await extractPinned(path, sha256, join(scratch, name));
      await copyFile(join(scratch, name, file), join(output, name));
    }
  });
}

interface Layout {
  /** Lays it out as Ubuntu and Rocky do: the loaders in /EFI/VENDOR, and shim's fallback beside the default loader. */
  vendor?: string;
  olderGrub?: boolean;
}

/** A disk with the boot image's own shim, GRUB, kernel and busybox, which prints what it runs on. */
export async function signedImage(lab: Lab, arch: 'x86_64' | 'aarch64', { vendor, olderGrub }: Layout = {}) {
  const from = (name: string) => join(bootDirectory(lab.server.dataDir, arch), name);
  const esp = await mkdtemp(join(lab.directory, 'signed-'));
  const disk = `${esp}.raw`;
  const own = `EFI/${vendor ?? 'BOOT'}`;
  const suffix = efiSuffix[arch];
  for (const path of ['EFI/BOOT', own, 'grub']) await mkdir(join(esp, path), { recursive: true });
  await copyFile(from(`shim${suffix}.efi`), join(esp, `EFI/BOOT/BOOT${suffix.toUpperCase()}.EFI`));
  const grub = olderGrub ? join(await otherLoaders(), 'grub') : from(`grubnet${suffix}.efi`);
  await copyFile(grub, join(esp, `${own}/grub${suffix}.efi`));
  if (vendor) {
    await copyFile(join(await otherLoaders(), 'fallback'), join(esp, 'EFI/BOOT/fbx64.efi'));
    await copyFile(from('shimx64.efi'), join(esp, own, 'shimx64.efi'));
    await writeFile(join(esp, own, 'BOOTX64.CSV'), `\ufeffshimx64.efi,${vendor},,Its own entry\n`, 'utf16le');
  }
  await copyFile(from('vmlinuz'), join(esp, 'vmlinuz'));
  // The archive with busybox comes before that with the root filesystem, whose header has 110 bytes.
  const initramfs = await readFile(from('initramfs.img'));
  const busyboxArchive = initramfs.subarray(0, initramfs.indexOf('root.squashfs\0') - 110);
  const init = cpioArchive([{ path: 'init', data: Buffer.from(INIT), executable: true }]);
  await writeFile(join(esp, 'initrd'), [busyboxArchive, init]);
  const serial = arch === 'x86_64' ? 'ttyS0' : 'ttyAMA0';
  await writeFile(
    join(esp, 'grub/grub.cfg'),
    `linux /vmlinuz console=${serial} quiet panic=5 cryptomgr.notests\ninitrd /initrd\nboot\n`,
  );
  await writeFile(disk, '');
  await truncate(disk, 64 << 20);
  await run('sfdisk', ['--no-tell-kernel', disk], { input: 'label: gpt\nstart=2048, size=60MiB, type=uefi\n' });
  await run('mkfs.fat', ['--offset', '2048', disk, String(60 << 10)]);
  await run('sh', ['-c', 'mcopy -s -i "$0@@1M" "$1"/* ::', disk, esp]);
  return { path: disk };
}

/** Puts a system on the machine's disk, as if it had been installed earlier. */
export const preinstall = ({ hardware }: Machine, { path }: { path: string }, disk = 0) =>
  run('dd', [`if=${path}`, `of=${hardware.disks[disk].path}`, 'bs=1M', 'conv=notrunc']);

/** A UEFI variable in OVMF's store, where each has a header of 60 bytes and replaced ones stay behind. */
export async function storedVariable({ hardware }: Machine, name: string) {
  const store = await readFile(hardware.nvramPath);
  const key = Buffer.from(`${name}\0`, 'utf16le');
  for (let at = store.indexOf(key); at >= 0; at = store.indexOf(key, at + 1)) {
    const isLive = store.readUInt16LE(at - 60) === 0x55aa && store[at - 58] === 0x3f;
    if (isLive) return store.subarray(at + key.length, at + key.length + store.readUInt32LE(at - 20));
  }
  throw new Error(`the firmware has no variable ${name}`);
}

/** For a lab with IPv6 addresses, with the configuration of radvd that the docs give. */
export async function advertiseAsDocumented(lab: Lab) {
  const documented = blocksIn('docs/booting.md', 'text').find((block) => block.includes('AdvSendAdvert'));
  await lab.advertiseRouter(documented.replace('eth1', lab.network.subnet.bridge));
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
