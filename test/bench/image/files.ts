import { statSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { debianImage } from '../../../src/apps/lab/images/debian.ts';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';

/** The demo's Debian image in each format, as the usual programs write it by default. */
export async function imageFiles() {
  const { path, rawPath } = await debianImage();
  const directory = await cached(
    { name: 'bench-images', inputs: [fileURLToPath(import.meta.url), path] },
    async (to) => {
      console.error('Compressing the image in each format. This takes some minutes, once.');
      await copyFile(path, join(to, 'os.zst'));
      const script = `gzip -c "$0" >os.gz; xz -T2 -c "$0" >os.xz
      qemu-img convert -f raw -O qcow2 "$0" os.qcow2; qemu-img convert -f raw -O qcow2 -c "$0" os.deflated.qcow2`;
      await run('sh', ['-ec', `cd "$1"; ${script}`, rawPath, to]);
    },
  );
  return { directory, rawPath, size: statSync(rawPath).size };
}
