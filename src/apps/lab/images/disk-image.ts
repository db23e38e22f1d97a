import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached } from '../../../../worker-agent/os/cache.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { packagePath } from '../../../platform/system/package.ts';
import { type DiskContents, writeBootableDisk } from './bootable-disk.ts';

export interface DiskImage {
  /** Compressed with zstd, as it is served. */
  path: string;
  /** Of the file at `path`, as `sha256:HEX`. */
  checksum: string;
  rawPath: string;
}

/** Builds an image, unless it is cached and `recipe`, the source file of `fill`, has not changed. Needs root. */
export async function diskImage(
  name: string,
  recipe: string,
  fill: (scratch: string) => Promise<DiskContents>,
): Promise<DiskImage> {
  const inputs = [recipe, packagePath('src/apps/lab/images/bootable-disk.ts')];
  const directory = await cached({ name, inputs }, async (output, scratch) => {
    const raw = join(output, `${name}.raw`);
    await writeBootableDisk(raw, await fill(scratch));
    await run('zstd', ['-q', '-T0', raw]);
  });
  const rawPath = join(directory, `${name}.raw`);
  const path = `${rawPath}.zst`;
  const hash = createHash('sha256').update(await readFile(path));
  return { path, rawPath, checksum: `sha256:${hash.digest('hex')}` };
}
