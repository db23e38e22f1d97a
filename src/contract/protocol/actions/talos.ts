import { z } from 'zod';
import { diskOrSystemDisk } from '../machine.ts';
import { defineAction } from './definition.ts';

export const talos = defineAction({
  name: 'talos',
  description:
    "Puts the template's Talos config, with the machine's network, in a STATE partition of the Talos on the disk, " +
    "and the machine's name in its META partition.",
  input: z.strictObject({ disk: diskOrSystemDisk }),
  examples: [{ disk: { serial: 'S4EWNX0R123456' } }],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  needsSeed: true,
  disks: ({ disk }) => [disk],
});
