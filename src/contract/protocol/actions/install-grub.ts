import { z } from 'zod';
import { diskChoice } from '../machine.ts';
import { defineAction } from './definition.ts';
import { disksOf, rootChoice } from './volume.ts';

export const installGrub = defineAction({
  name: 'install-grub',
  description:
    "Installs the installed system's own GRUB for the firmware that booted the agent, and writes its menu. " +
    'Follow it with `boot-entry`. Needs the boot image.',
  input: z.strictObject({
    root: rootChoice,
    disks: z
      .array(diskChoice)
      .min(1)
      .optional()
      .describe('The disks to make bootable. By default every disk beneath the root filesystem.'),
  }),
  examples: [{ root: '/dev/md/root' }],
  defaultTimeout: '15m',
  repeatable: true,
  writesDisk: true,
  mayAddDrivers: () => true,
  disks: ({ root, disks = [] }) => [...disksOf(root), ...disks],
});
