import { z } from 'zod';
import { defineServerAction } from './definition.ts';

export const powerOperation = z.enum(['on', 'off', 'soft-off', 'cycle']);
export type PowerOperation = z.output<typeof powerOperation>;

export const bootDevice = z.enum(['network', 'disk', 'cd', 'setup']);
export type BootDevice = z.output<typeof bootDevice>;

export const power = defineServerAction({
  name: 'power',
  description:
    "Runs on the server. Switches the machine through its BMC, and succeeds when the BMC shows the new state. The agent's earlier results are stored by then.",
  input: z
    .strictObject({
      state: powerOperation,
      boot: bootDevice
        .optional()
        .describe('What to boot this once, with `on` or `cycle`. By default the network if the agent has more to do.'),
    })
    .refine(({ state, boot }) => !boot || state === 'on' || state === 'cycle', {
      path: ['boot'],
      error: 'needs state: on or cycle',
    }),
  examples: [{ state: 'cycle', boot: 'disk' }],
  defaultTimeout: '15m',
  repeatable: true,
  writesDisk: false,
});
