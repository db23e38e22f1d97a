import { z } from 'zod';
import { diskChoice } from '../machine.ts';
import { defineAction } from './definition.ts';

export const cloudInit = defineAction({
  name: 'cloud-init',
  description: "Puts the worker's cloud-init files on the disk as a NoCloud seed.",
  input: z.strictObject({ disk: diskChoice.optional().describe('By default the system disk.') }),
  examples: [],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  needsSeed: true,
  disks: ({ disk }) => [disk],
});
