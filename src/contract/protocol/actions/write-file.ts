import { z } from 'zod';
import { anyText, integer, text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { absolutePath, checkVolume, disksOf, refuse, volumeFields } from './volume.ts';

const id = integer(0, 2 ** 32 - 2).default(0);
const mode = text(z.string().regex(/^0?[0-7]{3,4}$/, 'must be octal, such as 0644'));

export const writeFile = defineAction({
  name: 'write-file',
  description:
    "Writes a file, and the directories above it, into a filesystem: by default the disk's root filesystem. " +
    'Symbolic links are followed as the installed system would follow them.',
  input: z
    .strictObject({
      ...volumeFields,
      path: absolutePath,
      content: anyText,
      encoding: z.enum(['text', 'base64']).default('text').describe('How `content` is encoded.'),
      mode: mode.default('0644'),
      directoryMode: mode
        .optional()
        .describe("For the directories that it makes, which then also get the file's owner."),
      uid: id,
      gid: id,
    })
    .superRefine((input, context) => {
      checkVolume(input, context);
      if (/\/\.{0,2}$/.test(input.path)) refuse(context, ['path'], 'must name a file, not a directory');
      if (input.encoding === 'base64' && !z.base64().safeParse(input.content.replace(/\s/g, '')).success) {
        refuse(context, ['content'], 'is not base64');
      }
    }),
  examples: [
    { path: '/etc/motd', content: 'Installed by Ingot\n' },
    { partition: 2, path: '/etc/app/token', content: 's3cret', mode: '0600' },
  ],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  mayAddDrivers: (input) => !input || !/^\/(etc|home|root|var|opt|srv)\//.test(input.path),
  disks: (input) => disksOf(input),
});
