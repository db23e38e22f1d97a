import { z } from 'zod';
import { diskOrSystemDisk } from '../machine.ts';
import { flag, formatBytes, parseSize, text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { checkShares, share } from './share.ts';
import { refuse, refuseRepeats } from './volume.ts';

export const partitionTypes = {
  linux: { gpt: '0FC63DAF-8483-4772-8E79-3D69D8477DE4', mbr: '83' },
  efi: { gpt: 'C12A7328-F81F-11D2-BA4B-00A0C93EC93B', mbr: 'ef' },
  'bios-boot': { gpt: '21686148-6449-6E6F-744E-656564454649', mbr: undefined },
  swap: { gpt: '0657FD6D-A4AB-43C4-84E5-0933C84B4F4F', mbr: '82' },
  raid: { gpt: 'A19D880F-05FC-4D3B-A006-743F0F84911E', mbr: 'fd' },
  lvm: { gpt: 'E6D6D379-F507-44C2-A23C-238F2A3DF928', mbr: '8e' },
  fat: { gpt: 'EBD0A0A2-B9E5-4433-87C0-68B6B72699C7', mbr: 'c' },
} as const;

/** The type as sfdisk writes it; undefined if that kind of table has no such type. */
export function typeCode(type: string, table: 'gpt' | 'mbr'): string | undefined {
  if (Object.hasOwn(partitionTypes, type)) return partitionTypes[type as keyof typeof partitionTypes][table];
  if (table === 'mbr') return /^(?:0x)?(?!0[05f]|85)([\da-f]{2})$/i.exec(type)?.[1];
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(type) ? type : undefined;
}

const entry = z.strictObject({
  size: share,
  name: text(
    z
      .string()
      .max(36, 'must be at most 36 characters, the width of the GPT field')
      .regex(/^(?!\d*$|\/)/, 'must not look like a number or a path'),
  )
    .optional()
    .describe('A GPT name, by which later actions can refer to it.'),
  type: text(z.string())
    .default('linux')
    .describe(`${Object.keys(partitionTypes).join(', ')}, a GPT type GUID or an MBR type in hex.`),
  bootable: flag.optional().describe('Sets the active flag in an MBR.'),
});

const input = z
  .strictObject({
    disk: diskOrSystemDisk,
    table: z.enum(['gpt', 'mbr']).default('gpt'),
    partitions: z
      .array(entry)
      .min(1, 'must list a partition')
      .max(128, 'a GPT holds at most 128 partitions')
      .describe(
        'In order on the disk, numbered from 1. Each has a `size`, and may have `name`, `type` and `bootable`.',
      ),
  })
  .superRefine(({ disk, table, partitions }, context) => {
    checkShares(context, 'partitions', partitions);
    const names = partitions.map(({ name }) => name);
    refuseRepeats(context, 'partitions', names, 'name');
    const bootFlags = partitions.map(({ bootable }) => bootable || undefined);
    refuseRepeats(context, 'partitions', bootFlags, 'bootable flag');
    partitions.forEach(({ name, type, bootable }, index) => {
      const at = (field: string): (string | number)[] => ['partitions', index, field];
      if (!typeCode(type, table)) {
        const known = Object.keys(partitionTypes).filter((candidate) => typeCode(candidate, table));
        refuse(context, at('type'), `must be ${known.join(', ')} or ${table === 'gpt' ? 'a GUID' : 'two hex digits'}`);
      }
      if (name && table === 'mbr') refuse(context, at('name'), 'an MBR has no names. Use the number, or table: gpt');
      if (bootable && table === 'gpt') refuse(context, at('bootable'), 'is for an MBR. Use the type efi or bios-boot');
    });
    if (table === 'mbr' && partitions.length > 4) {
      refuse(context, ['partitions'], 'an MBR holds at most 4 partitions. Use table: gpt');
    }
    const needed = partitions.reduce((sum, { size }) => sum + (parseSize(size) ?? 0), 0);
    if (table === 'mbr' && needed >= 2 ** 41) refuse(context, ['partitions'], 'an MBR ends at 2 TiB. Use table: gpt');
    if (needed > (parseSize(disk?.maxSize ?? '') ?? Number.POSITIVE_INFINITY)) {
      refuse(context, ['partitions'], `need ${formatBytes(needed)}, more than the disk's maxSize`);
    }
  });

export const partition = defineAction({
  name: 'partition',
  description: 'Gives a disk a new partition table with empty partitions, each starting on a whole MiB.',
  input,
  examples: [
    {
      partitions: [
        { name: 'esp', type: 'efi', size: '512MiB' },
        { name: 'swap', type: 'swap', size: '4GiB' },
        { name: 'root', size: 'rest' },
      ],
    },
  ],
  defaultTimeout: '10m',
  repeatable: true,
  writesDisk: true,
  effect: () => 'erases',
  disks: ({ disk }) => [disk],
});
