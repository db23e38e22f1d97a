import { z } from 'zod';
import { flag, someText } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { environment } from './environment.ts';
import { absolutePath, disksOf, rootChoice } from './volume.ts';

export const run = defineAction({
  name: 'run',
  description:
    'Runs a script. `$INGOT_DISK` is the path of the system disk, if that is clear, and `$INGOT_HARDWARE` the ' +
    "machine's name. Lines of `KEY=value` that it appends to the file `$INGOT_OUTPUT` become its outputs. " +
    'Its background jobs end with it.',
  input: z
    .strictObject({
      script: someText.describe('Run by `sh -e`, unless it starts with `#!`.'),
      env: environment,
      chroot: flag.optional().describe('Run inside the installed system, with the filesystems of its fstab mounted.'),
      mountAt: absolutePath.optional().describe('In place of `chroot`: mount `root` here, for the script alone.'),
      root: rootChoice,
    })
    .refine(({ chroot, mountAt, root }) => chroot || mountAt || !root, {
      path: ['root'],
      message: 'needs chroot: true',
    })
    .refine(({ chroot, mountAt }) => !(chroot && mountAt), {
      path: ['mountAt'],
      message: 'cannot be combined with chroot',
    }),
  examples: [
    { script: 'echo "$GREETING"', env: { GREETING: 'hello' } },
    { script: 'update-initramfs -u', chroot: true },
  ],
  defaultTimeout: '30m',
  repeatable: false,
  writesDisk: true,
  mayAddDrivers: () => true,
  disks: ({ chroot, mountAt, root }) => (chroot || mountAt ? disksOf(root) : []),
});
