import { z } from 'zod';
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

/** What the server tells an action about the machine that it runs on. */
export interface MachineContext {
  name: string;
  /** The Hardware record's disks. The first is the system disk; with none, it is the only fixed disk. */
  disks: DiskSelector[];
  pins: DiskPin[];
  /** With a BMC the installed OS goes first in the boot order; without one the network stays first. */
  hasBmc: boolean;
  /** Sent only to actions that ask for it. */
  seed?: CloudInitSeed;
}
