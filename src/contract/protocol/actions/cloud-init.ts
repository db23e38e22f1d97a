import { z } from 'zod';
import { diskOrSystemDisk } from '../machine.ts';
import { flag } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { disksOf, volumeChoice } from './volume.ts';

export const cloudInit = defineAction({
  name: 'cloud-init',
  description:
    "Puts the worker's cloud-init files on the disk as a NoCloud seed: in a small CIDATA partition at the end of " +
    'the disk or, if there is no space for one, in the root filesystem.',
  input: z
    .strictObject({
      disk: diskOrSystemDisk,
      grow: flag
        .default(true)
        .describe('Grow the last partition up to the seed. cloud-init then grows the root filesystem at first boot.'),
      root: volumeChoice.optional().describe('Put the seed in this root filesystem and change no partition.'),
    })
    .refine(({ disk, root }) => !(disk && root), { path: ['root'], message: 'cannot be combined with disk' }),
  examples: [{ root: '/dev/md/root' }],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  needsSeed: true,
  disks: ({ disk, root }) => disksOf(root ?? { disk }),
});
