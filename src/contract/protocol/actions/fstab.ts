import { z } from 'zod';
import { defineAction } from './definition.ts';
import { checkMounts, disksOf, mountList } from './volume.ts';

export const fstab = defineAction({
  name: 'fstab',
  description:
    "Replaces the installed system's /etc/fstab, naming each filesystem by its UUID, and lists the arrays beneath " +
    'them in its mdadm.conf and the encrypted volumes in its crypttab. For an encrypted root it rebuilds the initramfs.',
  input: z
    .strictObject({
      mounts: mountList.describe('Each has a `path` (or `swap`), names a formatted volume, and may have `options`.'),
    })
    .superRefine(checkMounts),
  examples: [
    {
      mounts: [
        { path: '/', device: '/dev/md/root', options: 'noatime' },
        { path: 'swap', partition: 'swap' },
      ],
    },
  ],
  defaultTimeout: '20m',
  repeatable: true,
  writesDisk: true,
  disks: ({ mounts }) => disksOf(...mounts),
});
