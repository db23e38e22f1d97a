import { cp, mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { grubPackages } from '../../../src/apps/lab/images/bootable-disk.ts';
import { diskImage } from '../../../src/apps/lab/images/disk-image.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { extractPackages } from '../../../worker-agent/os/debian.ts';
import { kernelVersion } from '../../../worker-agent/os/drivers.ts';

export const booted = 'CLOUD KERNEL FOUND';

const init = `mount -t ext4 -o ro,noload "$(find_root)" /root
echo "${booted} $(ls /root/etc) $(grep -o eth0 /proc/net/dev)"
while :; do sleep 3600; done
`;

/** Debian's own cloud kernel with all its modules. It prints `booted`, a file of its root, and its NIC. */
export function cloudKernelImage() {
  return diskImage('cloud-kernel', import.meta.filename, async (scratch) => {
    const [tools, root] = [join(scratch, 'tools'), join(scratch, 'root')];
    await extractPackages(tools, 'amd64', ['linux-image-cloud-amd64', 'base-files', 'busybox-static', ...grubPackages]);
    const version = await kernelVersion(tools);
    await run('depmod', ['--basedir', tools, version]);
    await mkdir(root);
    for (const path of [`boot/vmlinuz-${version}`, 'usr/lib/modules', 'etc/os-release'])
      await cp(join(tools, path), join(root, path), { recursive: true, dereference: true });
    await symlink('usr/lib', join(root, 'lib'));
    return { root, tools, init, drivers: ['virtio_net'], sizeMiB: 128 };
  });
}
