import { z } from 'zod';

/** What people are shown of the system in an image. */
export const imageSystem = z.object({
  name: z.string().optional().describe('From its os-release file.'),
  release: z.string().optional().describe('Its distribution and version, such as `debian-13`.'),
  kernel: z.string().optional().describe('The version that it boots.'),
  arch: z.string().optional(),
  cpuLevel: z.int().optional().describe('The x86-64 level that its programs need, from 1 to 4.'),
  firmware: z.array(z.enum(['bios', 'uefi'])).optional(),
  unchecked: z.string().optional().describe('Why its drivers are unknown.'),
});
export type ImageSystem = z.output<typeof imageSystem>;

const kernelModule = z.object({
  name: z.string(),
  /** Patterns for the devices that it drives. */
  aliases: z.array(z.string()),
  inInitramfs: z.boolean(),
  /** One of the files that it loads, if the image has none of them. */
  missingFirmware: z.object({ file: z.string(), isVital: z.boolean() }).optional(),
});
export type KernelModule = z.output<typeof kernelModule>;

/** All that the boot check needs to know of an image. The library stores it, so a change needs a new version. */
export const imageFacts = z.object({
  version: z.literal(1),
  sectorSize: z.int().optional(),
  system: imageSystem,
  hasOtherKernels: z.boolean().optional(),
  drivers: z
    .object({
      builtIn: z.array(z.string()),
      /** Only those for disks, networks and the buses that lead to them. */
      modules: z.array(kernelModule),
      /** Why `inInitramfs` means nothing. */
      unreadInitramfs: z.string().optional(),
    })
    .optional(),
});
export type ImageFacts = z.output<typeof imageFacts>;
