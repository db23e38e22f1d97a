import { z } from 'zod';
import { diskChoice } from '../machine.ts';
import { flag } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { refuse } from './volume.ts';

export const wipe = defineAction({
  name: 'wipe',
  description:
    'Erases disks, after stopping the RAID arrays and logical volumes on them, and records the result for each.',
  input: z
    .strictObject({
      disk: diskChoice.optional().describe('By default the system disk.'),
      all: flag.default(false).describe('Erase every fixed disk, all at the same time.'),
      keep: z.array(diskChoice).default([]).describe('Disks to leave alone. Each entry must match at least one.'),
      method: z
        .enum(['quick', 'zero', 'secure'])
        .default('quick')
        .describe(
          '`quick` clears the signatures at both ends of the disk and of each partition, and leaves the data. ' +
            "`zero` clears every byte. `secure` is the drive's own NVMe or ATA erase.",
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
  // Zeroing a large hard disk takes more than a day.
  defaultTimeout: '48h',
  repeatable: true,
  writesDisk: true,
  // Where the system disk may have been spared, the machine still counts as installed and keeps that protection.
  effect: ({ all, keep }) => (all && keep.length > 0 ? undefined : 'erases'),
  disks: ({ disk, all, keep }) => (all ? [undefined, ...keep] : [disk]),
});
