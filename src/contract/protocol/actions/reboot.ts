import { z } from 'zod';
import { defineAction } from './definition.ts';

export const reboot = defineAction({
  name: 'reboot',
  description: 'Restarts the machine once the server has stored the result.',
  input: z.strictObject({
    into: z
      .enum(['agent', 'disk'])
      .optional()
      .describe('What to boot next. By default the agent if it has more actions to run, else the disk.'),
  }),
  examples: [{ into: 'agent' }],
  defaultTimeout: '5m',
  repeatable: true,
  writesDisk: false,
  leaves: ({ into }) => into ?? 'auto',
});
