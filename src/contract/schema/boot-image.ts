import { z } from 'zod';

export const architectureNames = ['x86_64', 'aarch64'] as const;
export type ArchitectureName = (typeof architectureNames)[number];

/** What UEFI's file names call each, as in BOOTX64.EFI. */
export const efiSuffix: Record<ArchitectureName, string> = { x86_64: 'x64', aarch64: 'aa64' };

const bootFile = z.object({ name: z.string(), size: z.number(), sha256: z.string() });
export type BootFile = z.output<typeof bootFile>;

const loaderName = z.enum([
  // iPXE, for netbooting.
  'bios',
  'uefi',
  // Signed. `shim` is an older one, which revokes fewer loaders.
  'shim',
  'latestShim',
  'grub',
  // For a machine's ISO. `snp` is iPXE with the firmware's NIC drivers, and the next two have iPXE's own.
  'snp',
  'isoBios',
  'isoUefi',
  'isolinux',
  'ldlinux',
  'hybridMbr',
]);
export type LoaderName = z.output<typeof loaderName>;

/** What a site adds to the boot image. Paths are absolute. */
const siteAdditions = z.object({
  /** In place of the release's own kernel and firmware. */
  kernel: z.literal('backports').optional(),
  packages: z.array(z.string()).optional(),
  modules: z.array(z.string()).optional(),
  firmware: z.array(z.string()).optional(),
  ca: z.array(z.string()).optional(),
  proxy: z.string().optional(),
  direct: z.string().optional(),
});
export type SiteAdditions = z.output<typeof siteAdditions>;

/** `<data directory>/boot/<arch>/manifest.json`, which `ingot os build` writes last, beside the files it names. */
export const bootManifest = z.object({
  arch: z.string(),
  kernelVersion: z.string(),
  kernel: bootFile,
  /** Loaded in this order. The agent has one of its own, so a new agent needs no new kernel build. */
  initrds: z.array(bootFile),
  loaders: z.partialRecord(loaderName, bootFile),
  /** The digest of every file in the root filesystem, as sha256sum prints them. */
  contents: bootFile.optional(),
  site: siteAdditions.optional(),
  /** Debian's packages from which files were taken. */
  packages: z.array(z.object({ name: z.string(), version: z.string(), sha256: z.string() })).optional(),
});
export type BootManifest = z.output<typeof bootManifest>;

/** Each file once. */
export function bootFiles({ kernel, initrds, loaders, contents }: BootManifest): BootFile[] {
  const all = [kernel, ...initrds, ...Object.values(loaders), ...(contents ? [contents] : [])];
  return [...new Map(all.map((file) => [file.name, file])).values()];
}

export function buildCommand(arch: ArchitectureName): string {
  return `ingot os build${arch === 'x86_64' ? '' : ` --arch ${arch}`}`;
}
