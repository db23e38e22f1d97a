import { z } from 'zod';
import { text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { absolutePath, disksOf, rootChoice } from './volume.ts';

export const kexec = defineAction({
  name: 'kexec',
  description: "Jumps into the installed system's kernel, past the firmware, once the server has stored the result.",
  input: z.strictObject({
    root: rootChoice,
    menu: absolutePath.optional().describe('A grub.cfg whose default entry gives the defaults of the other inputs.'),
    kernel: absolutePath.optional().describe('By default the newest `/boot/vmlinuz-*`.'),
    initrd: absolutePath.optional().describe("By default the one in /boot with the kernel's version."),
    cmdline: text(z.string().regex(/^[ -~]{0,2000}$/, 'must be one line of at most 2000 ASCII characters'))
      .optional()
      .describe("By default that of the kernel's entry in GRUB's menu. If it has no `root=`, one is added."),
  }),
  examples: [{ cmdline: 'console=ttyS0,115200' }],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: false,
  leaves: () => 'disk',
  disks: ({ root }) => disksOf(root),
});
