import { z } from 'zod';
import { diskChoice } from '../machine.ts';
import { anyText, someText } from '../scalars.ts';
import { defineAction } from './definition.ts';

export const writeImage = defineAction({
  name: 'write-image',
  description: 'Writes a disk image to a whole disk.',
  input: z.strictObject({
    image: someText.describe('An HTTP(S) URL.'),
    checksum: anyText.optional().describe('`sha256:HEX` of the file as it is downloaded. Empty means none.'),
    disk: diskChoice.optional().describe('By default the system disk.'),
  }),
  examples: [{ image: 'https://images.example/os.raw.zst' }],
  defaultTimeout: '1h',
  repeatable: true,
  writesDisk: true,
  effect: () => 'installs',
  disks: ({ disk }) => [disk],
});
