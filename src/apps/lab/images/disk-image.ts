import { createHash } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached } from '../../../../worker-agent/os/cache.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { type CpioFile, cpioArchive } from '../../../../worker-agent/os/cpio.ts';
import { packagePath } from '../../../platform/system/package.ts';
import { type DiskContents, writeBootableDisk } from './bootable-disk.ts';

export interface DiskImage {
  /** Compressed with zstd, as it is served. */
  path: string;
  /** Of the file at `path`, as `sha256:HEX`. */
  checksum: string;
  rawPath: string;
}

/** Builds an image, unless one from the same recipe, `src/apps/lab/images/NAME.ts`, is cached. Needs root. */
export async function diskImage(name: string, fill: (scratch: string) => Promise<DiskContents>): Promise<DiskImage> {
  const recipe = [name, 'disk-image', 'bootable-disk'].map((file) => packagePath(`src/apps/lab/images/${file}.ts`));
  const directory = await cached({ name, inputs: recipe }, async (output, scratch) => {
    const raw = join(output, `${name}.raw`);
    await writeBootableDisk(raw, await fill(scratch));
    await run('zstd', ['-q', '-T0', raw]);
  });
  const rawPath = join(directory, `${name}.raw`);
  const path = `${rawPath}.zst`;
  const hash = createHash('sha256').update(await readFile(path));
  return { path, rawPath, checksum: `sha256:${hash.digest('hex')}` };
}

/** An initramfs of busybox and one script: under emulation, Debian's own takes many times as long to run. */
export async function writeInitramfs(
  file: string,
  tools: string,
  script: string,
  more: CpioFile[] = [],
): Promise<void> {
  const init = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /root
mount -t devtmpfs dev /dev
mount -t proc proc /proc
${script}`;
  const busybox = await readFile(join(tools, 'usr/bin/busybox'));
  const files = [
    { path: 'init', data: Buffer.from(init), executable: true },
    { path: 'bin/busybox', data: busybox, executable: true },
  ];
  await writeFile(file, cpioArchive([...files, ...more]));
}
