import { z } from 'zod';
import { defineAction } from './definition.ts';

export const noop = defineAction({
  name: 'noop',
  description: 'Does nothing. It shows that a machine boots the agent and takes work.',
  input: z.strictObject({}),
  examples: [],
  defaultTimeout: '5m',
  repeatable: true,
  writesDisk: false,
});
