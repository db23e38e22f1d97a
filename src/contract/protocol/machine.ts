import { z } from 'zod';
import type { InstallerBoot } from './installer.ts';
import type { NetworkFiles, SystemFile } from './network-files.ts';
import { flag, size, someText, text } from './scalars.ts';
import type { DiskPin } from './wire.ts';

export const devicePath = text(z.string().regex(/^\/dev\/\S+$/, 'must be a device path such as /dev/sda'));

/** All the given properties must match, and exactly one disk may match them. */
const diskSelector = z
  .strictObject({
    device: devicePath.optional(),
    serial: someText.optional(),
    wwn: someText.optional(),
    model: someText.optional(),
    minSize: size.optional(),
    maxSize: size.optional(),
    rotational: flag.optional(),
  })
  .refine((selector) => Object.keys(selector).length > 0, 'must give a serial, wwn, device, model, size or rotational');
export type DiskSelector = z.output<typeof diskSelector>;

/** A selector, or a device path as its shorthand. */
export const diskChoice: z.ZodType<DiskSelector, unknown> = z.preprocess(
  (value) => (typeof value === 'string' ? { device: value } : value),
  diskSelector,
);

export const diskOrSystemDisk = diskChoice.optional().describe('By default the system disk.');

/** The files of a NoCloud seed, under the names that cloud-init reads. */
export interface CloudInitSeed {
  'meta-data': string;
  'user-data': string;
  'vendor-data'?: string;
  'network-config'?: string;
}

/** An Ignition config for each system, because each has its own files for a network. */
export interface IgnitionSeed {
  flatcar: string;
  /** Absent if the user's config is of spec 2. */
  fedoraCoreos?: { config: string; initramfsProfiles: SystemFile[] };
}

export interface TalosSeed {
  /** For the STATE partition. */
  machineConfig: string;
  /** For the META partition. */
  platformConfig: string;
}

/** An interface that the new system will configure. */
export interface Link {
  /** Its port, or the ports of its bond. */
  macs: string[];
  /** What it needs besides the ports' drivers. */
  modules: ('bonding' | '8021q')[];
  isStatic: boolean;
}

/** Asks the agent, together with an action, whether an image will come up on its machine. */
export interface BootCheck {
  /** Before the write only the library's facts can be used. Before the agent leaves only the disk can. */
  stage: 'before-write' | 'after-write' | 'before-leaving';
  image: string;
  /** The digest of a library image's index. */
  index?: string;
  disk?: DiskSelector;
  links: Link[];
  /** Set if kexec starts the system, and not the firmware. */
  kexec?: { kernel?: string };
  /** False if a later action may still add drivers or a boot loader. */
  isFinal: boolean;
}

/** What the server tells an action about the machine that it runs on. */
export interface MachineContext {
  name: string;
  /** The Hardware record's disks. The first is the system disk; with none, it is the only fixed disk. */
  disks: DiskSelector[];
  pins: DiskPin[];
  /** With a BMC the installed OS goes first in the boot order; without one the network stays first. */
  hasBmc: boolean;
  installer?: InstallerBoot;
  /** Sent only to actions that ask for it. */
  seed?: CloudInitSeed | IgnitionSeed | TalosSeed;
  bootChecks?: BootCheck[];
  /** Sent with the seed. */
  networkFiles?: NetworkFiles;
}
