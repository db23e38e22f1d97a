import { z } from 'zod';
import { checksum, digest, downloadFields, isHttpUrl, skipCheck } from '../image.ts';
import { diskOrSystemDisk } from '../machine.ts';
import { flag, someText } from '../scalars.ts';
import { defineAction } from './definition.ts';

export const writeImage = defineAction({
  name: 'write-image',
  description:
    'Writes a disk image to a whole disk: raw or qcow2, plain or compressed with gzip, xz, zstd or bzip2. ' +
    'The first MiB is cleared first and written last, once the image is verified, so a bad image never boots. ' +
    'The output `digest` is the SHA-256 of the image file.',
  input: z.strictObject({
    image: someText
      .refine(
        (image) => isHttpUrl(image) || /^[\w.-]+$/.test(image),
        'must be an HTTP(S) URL with a host, or the name of an image in the library',
      )
      .describe('An HTTP(S) URL, or the name of an image in the library.'),
    checksum: checksum.optional(),
    disk: diskOrSystemDisk,
    grow: flag.optional().describe('Extends the last partition to the end of the disk.'),
    skipCheck,
    ...downloadFields,
    index: digest.optional().describe('Set by the server at submission: it pins the content of a library image.'),
  }),
  examples: [
    { image: 'debian-13' },
    { image: 'https://images.example/os.raw.zst' },
    {
      image: 'https://images.example/os.qcow2',
      checksum: 'https://images.example/SHA256SUMS',
      disk: { serial: 'S64FNE0R' },
      grow: true,
    },
  ],
  defaultTimeout: '1h',
  repeatable: true,
  writesDisk: true,
  effect: () => 'installs',
  disks: ({ disk }) => [disk],
  images: [{ input: 'image', index: 'index', type: 'disk' }],
});
