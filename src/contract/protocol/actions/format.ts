import { z } from 'zod';
import { someText } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { checkNamedVolume, disksOf, refuse, volumeFields } from './volume.ts';

const filesystem = z.enum(['ext4', 'ext3', 'ext2', 'xfs', 'btrfs', 'vfat', 'swap']);
export type Filesystem = z.output<typeof filesystem>;

const LABEL_BYTES: Record<Filesystem, number> = {
  ext4: 16,
  ext3: 16,
  ext2: 16,
  xfs: 12,
  btrfs: 254,
  vfat: 11,
  swap: 15,
};

export const format = defineAction({
  name: 'format',
  description:
    'Makes a filesystem on a partition, array or logical volume, or with `disk` alone on a whole disk. ' +
    'Its output `uuid` is that of the new filesystem.',
  input: z
    .strictObject({
      ...volumeFields,
      filesystem,
      label: someText.optional(),
      options: z.array(someText).optional().describe('More arguments for mkfs.'),
    })
    .superRefine((input, context) => {
      checkNamedVolume(input, context);
      const { label = '', filesystem } = input;
      if (new TextEncoder().encode(label).length > LABEL_BYTES[filesystem]) {
        refuse(context, ['label'], `must be at most ${LABEL_BYTES[filesystem]} bytes on ${filesystem}`);
      } else if (filesystem === 'vfat' && /[^ -~]|[*?.,;:/\\|+=<>[\]"]/.test(label)) {
        refuse(context, ['label'], 'has a character that vfat does not allow. Use letters, digits, - and _');
      }
    }),
  examples: [
    { partition: 'root', filesystem: 'ext4', label: 'root' },
    { device: '/dev/md/data', filesystem: 'xfs' },
  ],
  defaultTimeout: '30m',
  repeatable: true,
  writesDisk: true,
  disks: (input) => disksOf(input),
});
