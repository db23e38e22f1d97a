import { copyFile, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { extractPackages } from '../../../../worker-agent/os/debian.ts';
import { kernelVersion } from '../../../../worker-agent/os/drivers.ts';
import { grubPackages } from './bootable-disk.ts';
import { type DiskImage, diskImage, writeInitramfs } from './disk-image.ts';

/** What the marker image prints on the serial console, followed by its kernel command line. */
export const marker = 'MARKER IMAGE BOOTED';

/** A kernel that prints `marker` and stays up, for tests that only ask whether a disk was booted. */
export function markerImage(): Promise<DiskImage> {
  return diskImage('marker', async (scratch) => {
    const [tools, root] = [join(scratch, 'tools'), join(scratch, 'root')];
    await extractPackages(tools, 'amd64', ['linux-image-amd64', 'busybox-static', ...grubPackages]);
    const version = await kernelVersion(tools);
    await mkdir(join(root, 'boot'), { recursive: true });
    await copyFile(join(tools, `boot/vmlinuz-${version}`), join(root, `boot/vmlinuz-${version}`));
    const script = `echo "${marker}: $(cat /proc/cmdline)"\nwhile :; do sleep 3600; done\n`;
    await writeInitramfs(join(root, `boot/initrd.img-${version}`), tools, script);
    return { root, tools, kernelVersion: version, sizeMiB: 64 };
  });
}
