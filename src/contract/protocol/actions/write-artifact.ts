import { z } from 'zod';
import { skipCheck } from '../image.ts';
import { diskOrSystemDisk } from '../machine.ts';
import { checkRegistryImage, registryFields } from './container.ts';
import { defineAction } from './definition.ts';

export const writeArtifact = defineAction({
  name: 'write-artifact',
  description:
    'Like `write-image`, for a disk image that is the one layer of an artifact in an OCI registry, as ORAS pushes ' +
    'it. The layer is checked against its digest.',
  input: z.strictObject({ ...registryFields, disk: diskOrSystemDisk, skipCheck }).superRefine(checkRegistryImage),
  examples: [{ image: 'registry.example/os/debian:13.raw.gz' }],
  defaultTimeout: '1h',
  repeatable: true,
  writesDisk: true,
  effect: () => 'installs',
  disks: ({ disk }) => [disk],
});
