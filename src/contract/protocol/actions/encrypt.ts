import { z } from 'zod';
import { text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { checkNamedVolume, disksOf, volumeFields } from './volume.ts';

export const encrypt = defineAction({
  name: 'encrypt',
  description:
    "Makes a LUKS2 volume that the machine's TPM unlocks, which later actions know as `/dev/mapper/NAME`. The server " +
    'keeps its recovery key for admins. Its output `uuid` is that of the new volume. Needs the boot image.',
  input: z
    .strictObject({
      // A dash would make it the name of a logical volume.
      name: text(
        z
          .string()
          .regex(/^[a-z]\w{0,31}$/i, 'must be a letter and up to 31 letters, digits or _')
          .refine((name) => name !== 'control', 'is taken: /dev/mapper/control belongs to the system'),
      ),
      ...volumeFields,
    })
    .superRefine(checkNamedVolume),
  examples: [
    { name: 'root', partition: 'root' },
    { name: 'system', device: '/dev/md/system' },
  ],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  disks: (input) => disksOf(input),
});
