import { z } from 'zod';
import { digest } from '../image.ts';
import { diskChoice } from '../machine.ts';
import { duration, text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { refuse, refuseRepeats } from './volume.ts';

/** Linux for x86-64 and arm64 cuts its command line off after 2,047 characters. Ingot's own arguments need the rest. */
const MAX_ARGUMENTS_LENGTH = 1500;
const MAX_ANSWERS_LENGTH = 1024 * 1024;

const libraryName = (type: string): z.ZodType<string, unknown> =>
  text(
    z
      .string()
      .regex(/^[\w.-]+$/, `must be a name in the library. Add the file with: ingot image add NAME URL --type ${type}`),
  ).describe(`The name of a library image whose type is \`${type}\`.`);

const kernelArgument = text(
  z.string().regex(/^[!#-~]*$/, 'must be one kernel argument in ASCII, with no space and no double quote'),
);
const pinned = digest.optional().describe('Set by the server at submission: it pins the content of that image.');

export const installer = defineAction({
  name: 'installer',
  description:
    "Clears the chosen disks, and jumps into a distribution's installer with an answer file. It succeeds when the " +
    'installer reports that it has finished. Its texts may use `{{installer.url}}`.',
  input: z
    .strictObject({
      kernel: libraryName('kernel'),
      initrd: libraryName('initrd'),
      args: z
        .preprocess((value) => (Array.isArray(value) ? value.flat() : value), z.array(kernelArgument))
        .default([])
        .describe('Kernel arguments, one in each item. An item may be a list of more.'),
      answers: text(
        z.string().regex(/\S/, 'must not be empty').max(MAX_ANSWERS_LENGTH, 'must be at most 1 MiB'),
      ).describe('The answer file.'),
      path: text(z.string().regex(/^\/[\w-]+\.\w+$/, 'must be a file in the top directory, such as /ks.cfg'))
        .optional()
        .describe(
          'Where the answer file lies in the initrd. Without this, it is served at `{{installer.url}}/answers`.',
        ),
      hooks: z
        .enum(['debian'])
        .optional()
        .describe("Makes Debian's installer use the chosen disks and report to Ingot, whatever its answer file says."),
      disks: z
        .array(diskChoice)
        .min(1)
        .optional()
        .describe('The disks that the installer may write. By default the system disk.'),
      startTimeout: duration.optional().describe('How long the installer may take to send its first report.'),
      kernelIndex: pinned,
      initrdIndex: pinned,
    })
    .superRefine(({ args, disks = [], hooks, path }, context) => {
      refuseRepeats(context, 'disks', disks, 'disk');
      if (args.join(' ').length > MAX_ARGUMENTS_LENGTH)
        refuse(context, ['args'], `must have at most ${MAX_ARGUMENTS_LENGTH} characters in all`);
      if (hooks && path !== '/preseed.cfg') refuse(context, ['path'], "must be /preseed.cfg for Debian's installer");
    }),
  examples: [
    {
      kernel: 'rocky-9-kernel',
      initrd: 'rocky-9-initrd',
      args: ['inst.ks=file:/ks.cfg', 'inst.repo=https://mirror.example/rocky/9/BaseOS/x86_64/os'],
      path: '/ks.cfg',
      answers: 'cmdline\nreboot\n',
    },
  ],
  defaultTimeout: '1h30m',
  repeatable: false,
  writesDisk: true,
  effect: () => 'installs',
  leaves: () => 'disk',
  disks: ({ disks }) => disks ?? [undefined],
  images: [
    { input: 'kernel', index: 'kernelIndex', type: 'kernel' },
    { input: 'initrd', index: 'initrdIndex', type: 'initrd' },
  ],
  lineInputs: ['answers'],
});
