import { z } from 'zod';
import { checksum, digest, downloadFields, type ImageType, imageType, isHttpUrl } from '../protocol/image.ts';
import { imageSystem } from '../protocol/image-facts.ts';
import { anyText, someText } from '../protocol/scalars.ts';
import { architectureNames } from './boot-image.ts';
import { officialNames } from './official-images.ts';
import { type IngotRecord, type KindSchema, timestamp } from './record.ts';

const httpUrl = anyText.refine(isHttpUrl, 'must be an HTTP(S) URL');

export const imageArch = z.enum(architectureNames);

export const IMAGE_NOUNS: Record<ImageType, string> = { disk: 'a disk', kernel: 'a kernel', initrd: 'an initrd' };

const spec = z
  .strictObject({
    url: httpUrl.optional().describe('Where the server fetches it. A password in a URL is write-only.'),
    official: z.enum(officialNames).optional().describe("A distribution's own cloud image, by its short name."),
    file: someText.optional().describe('The name of a file that `ingot image add` uploaded.'),
    mirror: httpUrl.optional().describe("With `official`: a copy of the distribution's download site."),
    type: imageType.optional().describe('`disk` if absent. A `kernel` and an `initrd` are for the `installer` action.'),
    checksum: checksum.optional(),
    arch: imageArch
      .optional()
      .describe('It is refused for machines of another architecture. With `official`, x86_64 if absent.'),
    ...downloadFields,
  })
  .superRefine(({ url, official, file, mirror, type = 'disk' }, context) => {
    if ([url, official, file].filter(Boolean).length !== 1)
      context.addIssue({ code: 'custom', message: 'needs exactly one of url, official and file' });
    if (mirror && !official) context.addIssue({ code: 'custom', path: ['mirror'], message: 'needs `official`' });
    if (official && type !== 'disk')
      context.addIssue({ code: 'custom', path: ['type'], message: 'an official image is a disk' });
  });
export type ImageSpec = z.output<typeof spec>;

const summary = z.object({
  digest: digest.describe('The digest of the source file.'),
  checksum: z.string().optional().describe('What that file was verified against.'),
  index: digest.describe('The digest of its list of chunks. A workflow pins this.'),
  size: z.number().describe('The smallest disk that it fits, or the length of a kernel or an initrd, in bytes.'),
  dataBytes: z.number().describe('How much of that is written; the rest is zeroed.'),
  storedBytes: z.number().describe('Its size in the library, which is also what a machine downloads.'),
  type: imageType.optional().describe('Absent for a disk.'),
  table: z.enum(['gpt', 'mbr']).optional(),
  sectorSize: z.number().optional(),
  system: imageSystem.optional().describe('What was found in it when it was added.'),
  importedAt: timestamp,
});
export type ImageSummary = z.output<typeof summary>;

const progress = z.object({ bytes: z.number(), totalBytes: z.number().optional() });
export type ImportProgress = z.output<typeof progress>;

const status = z.object({
  state: z.enum(['importing', 'ready', 'failed', 'awaiting-upload']),
  message: z.string().optional(),
  progress: progress.optional(),
  ...summary.partial().shape,
  inUseBy: z.int().describe('How many unfinished workflows install it.'),
});
export type ImageStatus = z.output<typeof status>;

export type Image = IngotRecord<ImageSpec, ImageStatus>;

export const imageSchema: KindSchema<ImageSpec, ImageStatus> = {
  kind: 'Image',
  plural: 'images',
  noun: 'image',
  inProjects: 'shared',
  description: 'Disk images, kernels and initrds that the server has fetched and verified, and serves to machines.',
  spec,
  status,
};

/** A line of the answer to `add` and `refresh`. The last has `image` or `error`. */
export interface ImportLine {
  progress?: ImportProgress;
  note?: string;
  image?: Image;
  error?: string;
}
