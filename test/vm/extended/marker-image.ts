import { copyFile, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { type DiskContents, grubPackages } from '../../../src/apps/lab/images/bootable-disk.ts';
import { diskImage } from '../../../src/apps/lab/images/disk-image.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { extractPackages } from '../../../worker-agent/os/debian.ts';
import { kernelVersion } from '../../../worker-agent/os/drivers.ts';

/** What the marker image prints on the serial console, followed by its kernel command line. */
export const marker = 'MARKER IMAGE BOOTED';

// `noload` leaves the journal alone, so that a boot changes no byte of the disk.
const init = `echo "${marker}: $(cat /proc/cmdline)"
mount -t ext4 -o ro,noload "$(find_root)" /root
[ ! -e /root/start ] || sh -e /root/start
while :; do sleep 3600; done
`;

const diskDrivers = ['virtio_blk', 'nvme', 'megaraid_sas', 'mptsas', 'sd_mod'];

/** A kernel and busybox that print `marker`, run the disk's `/start` if there is one, and stay up. It boots in seconds. */
export function markerImage({
  sectorSize = 512,
  serialPort = 'ttyS0',
}: Pick<DiskContents, 'sectorSize' | 'serialPort'> = {}) {
  const name = sectorSize === 512 && serialPort === 'ttyS0' ? 'marker' : `marker-${sectorSize}-${serialPort}`;
  return diskImage(name, import.meta.filename, async (scratch) => {
    const [tools, root] = [join(scratch, 'tools'), join(scratch, 'root')];
    await extractPackages(tools, 'amd64', ['linux-image-amd64', 'busybox-static', ...grubPackages]);
    const version = await kernelVersion(tools);
    await run('depmod', ['--basedir', tools, version]);
    await mkdir(join(root, 'boot'), { recursive: true });
    await copyFile(join(tools, `boot/vmlinuz-${version}`), join(root, `boot/vmlinuz-${version}`));
    return { root, tools, init, diskDrivers, drivers: ['virtio_net'], sizeMiB: 64, sectorSize, serialPort };
  });
}
