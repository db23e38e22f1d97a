import { z } from 'zod';
import { flag } from '../scalars.ts';
import { defineAction } from './definition.ts';

export const reboot = defineAction({
  name: 'reboot',
  description: 'Restarts the machine once the server has stored the result.',
  input: z
    .strictObject({
      into: z
        .enum(['agent', 'disk'])
        .optional()
        .describe('What to boot next. By default the agent if it has more actions to run, else the disk.'),
      kexec: flag
        .optional()
        // False is not sent, so a boot image that does not know this input still runs the stock templates.
        .overwrite((value) => value || undefined)
        .describe(
          "Skip the firmware, and jump into the default entry of the system disk's boot menu. If that cannot be done, restart as usual, with a warning.",
        ),
    })
    .refine(({ into, kexec }) => !(kexec && into === 'agent'), {
      path: ['kexec'],
      message: 'starts the installed system, so it cannot go with into: agent',
    }),
  examples: [{ into: 'agent' }, { kexec: true }],
  defaultTimeout: '5m',
  repeatable: true,
  writesDisk: false,
  leaves: ({ into, kexec }) => (kexec ? 'disk' : (into ?? 'auto')),
});
