import { z } from 'zod';
import { diskOrSystemDisk } from '../machine.ts';
import { defineAction } from './definition.ts';

export const ignition = defineAction({
  name: 'ignition',
  description:
    "Puts the template's Ignition config, with the machine's name and network, where the Flatcar or Fedora CoreOS " +
    'on the disk reads it at its first boot.',
  input: z.strictObject({ disk: diskOrSystemDisk }),
  examples: [{ disk: { serial: 'S4EWNX0R123456' } }],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  needsSeed: true,
  disks: ({ disk }) => [disk],
});
