import { z } from 'zod';
import { diskChoice } from '../machine.ts';
import { text } from '../scalars.ts';
import { defineAction } from './definition.ts';

export const bootEntry = defineAction({
  name: 'boot-entry',
  description:
    "Adds a UEFI boot entry for the installed system and removes Ingot's earlier ones. With a BMC the entry goes " +
    'first; without one it goes straight after the network. Does nothing under a BIOS or U-Boot, or if there is no EFI ' +
    'loader. Fails if Secure Boot on this machine has revoked the loader.',
  input: z.strictObject({
    disks: z.array(diskChoice).min(1).optional().describe('Each gets an entry. By default the system disk.'),
    loader: text(z.string().regex(/^\/[ -~]+$/, 'must be a path such as /EFI/debian/shimx64.efi'))
      .optional()
      .describe('Its path in the EFI system partition. By default shim, GRUB, systemd-boot or the fallback loader.'),
  }),
  examples: [{ disks: [{ serial: 'S64FNE0R' }, { serial: 'S64FNE0T' }] }],
  defaultTimeout: '5m',
  repeatable: true,
  // It changes what the machine boots, so it needs the same confirmation as a write to the disk.
  writesDisk: true,
  disks: ({ disks }) => disks ?? [undefined],
});
