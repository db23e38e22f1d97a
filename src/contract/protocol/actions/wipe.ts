import { z } from 'zod';
import { diskChoice, diskOrSystemDisk } from '../machine.ts';
import { flag } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { refuse } from './volume.ts';

const MINUTE_MS = 60_000;
// In bytes per millisecond. Slow enough for eMMC, and for a hard disk that is overwritten after its own erase fails.
const SLOWEST_DISK = 25_000;
// Many disks share one controller.
const SLOWEST_MACHINE = 500_000;

function timeToErase(sizes: number[]): number {
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const ms = Math.max(Math.max(0, ...sizes) / SLOWEST_DISK, total / SLOWEST_MACHINE);
  return (30 + Math.ceil(ms / MINUTE_MS)) * MINUTE_MS;
}

export const wipe = defineAction({
  name: 'wipe',
  description:
    'Erases disks, after stopping the RAID arrays and logical volumes on them, and records the result for each. ' +
    "With `zero` and `secure`, the timeout follows the disks' size.",
  input: z
    .strictObject({
      disk: diskOrSystemDisk,
      all: flag
        .default(false)
        .describe("Erase every fixed disk, and the removable ones that are the machine's own, all at once."),
      keep: z.array(diskChoice).default([]).describe('Disks to leave alone. Each entry must match at least one.'),
      method: z
        .enum(['quick', 'zero', 'secure'])
        .default('quick')
        .describe(
          '`quick` clears the signatures at both ends of the disk and of each partition, and leaves the data. ' +
            "`zero` clears every byte. `secure` is the drive's own NVMe, ATA or SCSI erase. Both are verified.",
        ),
      fallback: z
        .literal('zero')
        .optional()
        .describe('What to do for a disk whose secure erase fails. By default, fail.'),
    })
    .superRefine(({ disk, all, method, fallback }, context) => {
      if (disk && all) refuse(context, ['all'], 'cannot be combined with disk');
      if (fallback && method !== 'secure') refuse(context, ['fallback'], 'needs method: secure');
    }),
  examples: [{ all: true, keep: [{ serial: 'ZC11ABCD' }], method: 'secure', fallback: 'zero' }],
  defaultTimeout: '1h',
  timeFor: ({ method }, sizes) => (method === 'quick' ? undefined : timeToErase(sizes)),
  repeatable: true,
  writesDisk: true,
  // If the system disk may have been kept, the machine still counts as installed and stays protected.
  effect: ({ all, keep }) => (all && keep.length > 0 ? undefined : 'erases'),
  disks: ({ disk, all, keep }) => (all ? [undefined, ...keep] : [disk]),
});
