import { z } from 'zod';
import { defineAction } from './definition.ts';

export const powerOff = defineAction({
  name: 'power-off',
  description: 'Switches the machine off once the server has stored the result.',
  input: z.strictObject({}),
  examples: [],
  defaultTimeout: '5m',
  repeatable: true,
  writesDisk: false,
  leaves: () => 'auto',
});
