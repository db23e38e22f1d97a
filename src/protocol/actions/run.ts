import { z } from 'zod';
import { anyText, someText } from '../scalars.ts';
import { defineAction } from './definition.ts';

export const run = defineAction({
  name: 'run',
  description: 'Runs a script. Lines of `KEY=value` that it appends to the file `$INGOT_OUTPUT` become its outputs.',
  input: z.strictObject({
    script: someText.describe('Run by `sh -e`, unless it starts with `#!`.'),
    env: z.record(z.string(), anyText).optional().describe('Environment variables.'),
  }),
  examples: [{ script: 'echo "$GREETING"', env: { GREETING: 'hello' } }],
  defaultTimeout: '30m',
  repeatable: false,
  writesDisk: true,
});
