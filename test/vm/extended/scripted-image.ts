import { copyFile, mkdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { grubPackages, writeBootableDisk } from '../../../src/apps/lab/images/bootable-disk.ts';
import { writeInitramfs } from '../../../src/apps/lab/images/disk-image.ts';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { extractPackages } from '../../../worker-agent/os/debian.ts';
import { kernelVersion } from '../../../worker-agent/os/drivers.ts';

const init = `for module in /modules/*; do insmod "$module"; done
until mount -t ext4 -o ro "$(findfs LABEL=root)" /root 2>/dev/null; do sleep 1; done
sh -e /root/start
while :; do sleep 3600; done
`;

/** A kernel and busybox that run the disk's `/start`. It has a network, and boots in a tenth of Debian's time. */
export async function scriptedImage() {
  const directory = await cached(
    { name: 'scripted', inputs: [fileURLToPath(import.meta.url)] },
    async (output, scratch) => {
      const [tools, root] = [join(scratch, 'tools'), join(scratch, 'root')];
      await extractPackages(tools, 'amd64', ['linux-image-amd64', 'busybox-static', ...grubPackages]);
      const version = await kernelVersion(tools);
      await run('depmod', ['-b', tools, version]);
      const drivers = ['virtio_blk', 'virtio_net', 'crc32c_generic', 'ext4'];
      const plan = await run('modprobe', ['-d', tools, '-S', version, '--show-depends', '--all', ...drivers]);
      const modules = [];
      for (const path of new Set(plan.match(/(?<=^insmod )\S+/gm)))
        modules.push({ path: `modules/${100 + modules.length}-${basename(path)}`, data: await readFile(path) });
      await mkdir(join(root, 'boot'), { recursive: true });
      await copyFile(join(tools, `boot/vmlinuz-${version}`), join(root, `boot/vmlinuz-${version}`));
      await writeInitramfs(join(root, `boot/initrd.img-${version}`), tools, init, modules);
      await writeBootableDisk(join(output, 'scripted.raw'), { root, tools, kernelVersion: version, sizeMiB: 64 });
    },
  );
  return join(directory, 'scripted.raw');
}
