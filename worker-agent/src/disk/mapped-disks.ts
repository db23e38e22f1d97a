import { realpathSync, type Stats, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { z } from 'zod';
import { flag } from '../../../src/contract/protocol/scalars.ts';
import { geometryOf } from '../system/sysfs.ts';
import type { Disks, LocalDisk } from './disks.ts';
import { syncFile } from './raw.ts';

const LOOP_MAJOR = 7;
const USAGE = '/dev/sda=FILE[,serial=S,wwn=W,model=M,rotational=true,sectorSize=4096]';

const properties = z.strictObject({
  serial: z.string().default(''),
  wwn: z.string().default(''),
  model: z.string().default(''),
  rotational: flag.default(false),
  removable: flag.default(false),
  sectorSize: z.enum(['512', '4096'], 'must be 512 or 4096').default('512').transform(Number),
});

type Mapping = Omit<LocalDisk, 'size'>;

function kindOf(stats: Stats): 'file' | 'loop' | undefined {
  if (stats.isFile()) return 'file';
  return stats.isBlockDevice() && ((stats.rdev >> 8) & 0xfff) === LOOP_MAJOR ? 'loop' : undefined;
}

function parseMapping(mapping: string): Mapping {
  const refuse = (problem: string): Error => new Error(`--disk ${mapping}: ${problem}`);
  const [, device, file, rest = ''] = /^(\/dev\/[^\s=]+)=(.+?)((?:,\w+=[^,]*)*)$/.exec(mapping) ?? [];
  if (!device || !file) throw refuse(`write it as ${USAGE}`);
  const pairs = [...rest.matchAll(/,(\w+)=([^,]*)/g)].map(([, key, value]) => [key, value]);
  const parsed = properties.safeParse(Object.fromEntries(pairs));
  if (!parsed.success) {
    const problems = parsed.error.issues.map(({ path, message }) => [...path, message].join(' '));
    throw refuse(`${problems.join('; ')}. Write it as ${USAGE}`);
  }
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats) throw refuse(`${file} does not exist. Make one with: truncate -s 4G ${file}`);
  const kind = kindOf(stats);
  if (!kind) throw refuse(`${file} is neither a regular file nor a loop device. Only the boot image uses real disks`);
  return { device, path: realpathSync(file), kind, ...parsed.data };
}

async function measure(mapping: Mapping): Promise<LocalDisk> {
  if (mapping.kind === 'file') return { ...mapping, size: (await stat(mapping.path)).size };
  return { ...mapping, ...(await geometryOf(`/sys/class/block/${basename(mapping.path)}`)) };
}

/** The disks of an agent that runs as a plain process: the files and loop devices given with `--disk`, and no others. */
export function mappedDisks(mappings: string[]): Disks {
  const disks = mappings.map(parseMapping);
  for (const key of ['device', 'path'] as const) {
    const twice = disks.find((disk, index) => disks.findIndex((other) => other[key] === disk[key]) < index);
    if (twice) throw new Error(`--disk names ${twice[key]} twice`);
  }
  return {
    list: () => Promise.all(disks.map(measure)),
    // A read-only mapping is listed like any other, and fails at the first write.
    listUnwritable: async () => [],
    async flush() {
      await Promise.all(disks.map((disk) => syncFile(disk.path)));
    },
  };
}
