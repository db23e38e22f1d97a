import { z } from 'zod';
import { checksum, downloadFields, isHttpUrl } from '../image.ts';
import { anyText } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { absolutePath, checkMounts, disksOf, mountList } from './volume.ts';

export const unpack = defineAction({
  name: 'unpack',
  description:
    'Unpacks a root filesystem from a tar archive, plain or compressed with gzip, xz, zstd or bzip2. ' +
    'It keeps owners, modes and extended attributes, and cannot write outside the given filesystems.',
  input: z
    .strictObject({
      archive: anyText.refine(isHttpUrl, 'must be an HTTP(S) URL').describe('An HTTP(S) URL.'),
      checksum: checksum.optional(),
      tarChecksum: checksum.optional().describe('Like `checksum`, but of the tar archive once it is decompressed.'),
      directory: absolutePath.optional().describe('Where to unpack it, if not at `/`. That is then not an install.'),
      mounts: mountList.describe(
        'Each has a `path` and names a formatted volume. The `fstab` action takes the same list.',
      ),
      ...downloadFields,
    })
    .superRefine(checkMounts),
  examples: [
    {
      archive: 'https://images.example/root.tar.zst',
      mounts: [
        { path: '/', partition: 'root' },
        { path: '/boot/efi', partition: 'esp' },
      ],
    },
  ],
  defaultTimeout: '1h',
  repeatable: true,
  writesDisk: true,
  mayAddDrivers: () => true,
  effect: ({ directory = '/' }) => (directory === '/' ? 'installs' : undefined),
  disks: ({ mounts }) => disksOf(...mounts),
});
