import { z } from 'zod';
import { integer, text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { disksOf, refuse, refuseRepeats, splitDevice, volumeChoice } from './volume.ts';

const MIN_MEMBERS: Record<number, number> = { 0: 2, 1: 2, 5: 3, 6: 4, 10: 2 };

export const raid = defineAction({
  name: 'raid',
  description: 'Makes a Linux software RAID array, which later actions know as `/dev/md/NAME`. Needs the boot image.',
  input: z
    .strictObject({
      name: text(z.string().regex(/^[a-z][\w-]{0,26}$/i, 'must be a letter and up to 26 letters, digits, - or _')),
      level: integer(0, 10).describe('0, 1, 5, 6 or 10.'),
      members: z.array(volumeChoice).describe('Each is `{disk, partition}` or a device path.'),
      spares: integer(0, 64)
        .default(0)
        .describe('How many of the members are spares, counted from the end of the list.'),
      metadata: text(z.enum(['1.0', '1.2']))
        .default('1.2')
        .describe('`"1.0"` puts it at the end of each member, so that firmware can read a mirrored EFI partition.'),
    })
    .superRefine(({ level, members, spares }, context) => {
      const minimum = MIN_MEMBERS[level];
      if (minimum === undefined) refuse(context, ['level'], 'must be 0, 1, 5, 6 or 10');
      else if (members.length - spares < minimum) {
        refuse(
          context,
          ['members'],
          `RAID ${level} needs at least ${minimum} members${spares ? ' besides the spares' : ''}`,
        );
      }
      if (level === 0 && spares > 0) refuse(context, ['spares'], 'RAID 0 cannot be rebuilt, so it takes no spares');
      refuseRepeats(context, 'members', members.map(splitDevice), 'volume');
    }),
  examples: [
    {
      name: 'root',
      level: 1,
      members: [
        { disk: { serial: 'S64FNE0R' }, partition: 3 },
        { disk: { serial: 'S64FNE0T' }, partition: 3 },
      ],
    },
  ],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  disks: ({ members }) => disksOf(...members),
});
