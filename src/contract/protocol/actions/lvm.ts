import { z } from 'zod';
import { text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { checkShares, share } from './share.ts';
import { disksOf, refuse, refuseRepeats, splitDevice, volumeChoice } from './volume.ts';

const name = text(z.string().regex(/^\w[\w.+-]{0,59}$/, 'must be at most 60 letters, digits, or any of . _ + -'));

// From lvm(8), "Valid names".
const RESERVED_VOLUME = /^(snapshot|pvmove)|_([ct](data|meta)|corig|m(image|log)|pmspare|r(image|meta)|vorigin|vdata)/;

export const lvm = defineAction({
  name: 'lvm',
  description:
    'Makes an LVM volume group and its logical volumes, which later actions know as `/dev/GROUP/VOLUME`. ' +
    'Needs the boot image.',
  input: z
    .strictObject({
      group: name,
      members: z
        .array(volumeChoice)
        .min(1, 'must list a member')
        .describe('Each is `{disk, partition}` or a device path.'),
      volumes: z
        .array(z.strictObject({ name, size: share }))
        .describe('Each has a `name` and a `size` like a partition.'),
    })
    .superRefine(({ group, members, volumes }, context) => {
      if (/^(md|mapper|disk|block|char|pts|shm|fd|net)$/.test(group)) {
        refuse(context, ['group'], `is taken: /dev/${group} belongs to the system`);
      }
      refuseRepeats(context, 'members', members.map(splitDevice), 'volume');
      const names = volumes.map((volume) => volume.name);
      refuseRepeats(context, 'volumes', names, 'name');
      checkShares(context, 'volumes', volumes);
      volumes.forEach((volume, index) => {
        if (RESERVED_VOLUME.test(volume.name)) refuse(context, ['volumes', index, 'name'], 'is reserved by LVM');
      });
    }),
  examples: [
    {
      group: 'system',
      members: ['/dev/md/system'],
      volumes: [
        { name: 'root', size: '20GiB' },
        { name: 'var', size: '50%' },
      ],
    },
  ],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  disks: ({ members }) => disksOf(...members),
});
