import { z } from 'zod';

const bootFile = z.object({ name: z.string(), size: z.number(), sha256: z.string() });

/** `<data directory>/boot/<arch>/manifest.json`, which `ingot os build` writes last, beside the files it names. */
export const bootManifest = z.object({
  arch: z.string(),
  kernelVersion: z.string(),
  kernel: bootFile,
  /** Loaded in this order. The agent has one of its own, so a new agent needs no new kernel build. */
  initrds: z.array(bootFile),
  /** iPXE, for firmware to fetch over TFTP. */
  loaders: z.object({ bios: bootFile.optional(), uefi: bootFile }),
});
export type BootManifest = z.output<typeof bootManifest>;
