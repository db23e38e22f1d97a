import { z } from 'zod';
import { type DiskSelector, devicePath, diskOrSystemDisk } from '../machine.ts';
import { someText, text } from '../scalars.ts';

/** How an action names a place for a filesystem: a partition, a whole disk, a RAID array, or a logical or encrypted volume. */
export const volumeFields = {
  disk: diskOrSystemDisk,
  partition: someText.optional().describe('A partition of that disk, by its number or its GPT name.'),
  device: devicePath
    .optional()
    .describe(
      'In place of `disk` and `partition`: a path such as `/dev/sda2`, `/dev/md/NAME`, `/dev/GROUP/VOLUME` or `/dev/mapper/NAME`.',
    ),
};

export interface VolumeSelector {
  disk?: DiskSelector;
  partition?: string;
  device?: string;
}

export function refuse(context: z.RefinementCtx, path: (string | number)[], message: string): void {
  context.addIssue({ code: 'custom', path, message });
}

/** Refuses each item of the list `field` that has the same key as an earlier item. */
export function refuseRepeats(context: z.RefinementCtx, field: string, keys: unknown[], what: string): void {
  const jsons = keys.map((key) => JSON.stringify(key));
  jsons.forEach((json, index) => {
    if (json !== undefined && jsons.indexOf(json) < index) {
      refuse(context, [field, index], `repeats the ${what} of ${field}[${jsons.indexOf(json)}]`);
    }
  });
}

export function checkVolume({ disk, partition, device }: VolumeSelector, context: z.RefinementCtx): void {
  if (device && (disk || partition)) refuse(context, ['device'], 'cannot be combined with disk or partition');
}

/** Also refuses an empty selector. It would mean the whole system disk, and nobody should get that by omission. */
export function checkNamedVolume(volume: VolumeSelector, context: z.RefinementCtx): void {
  checkVolume(volume, context);
  if (!(volume.disk ?? volume.partition ?? volume.device)) refuse(context, [], 'must give a partition, device or disk');
}

function expandShorthand(value: unknown): unknown {
  if (typeof value !== 'string' && typeof value !== 'number') return value;
  return String(value).startsWith('/') ? { device: value } : { partition: value };
}

/** The volume fields, or as their shorthand a device path or a partition of the system disk. */
export const volumeChoice: z.ZodType<VolumeSelector, unknown> = z.preprocess(
  expandShorthand,
  z.strictObject(volumeFields).superRefine(checkNamedVolume),
);

export const rootChoice = volumeChoice
  .optional()
  .describe(
    'The root filesystem: a partition, a device path or `{disk, partition}`. By default found on the system disk.',
  );

const DISK_PATHS = [
  /^(\/dev\/(?:sd|vd|xvd|hd)[a-z]+)(\d+)?$/,
  /^(\/dev\/(?:nvme\d+n|mmcblk|loop)\d+)(?:p(\d+))?$/,
  /^(\/dev\/disk\/by-id\/.+?)(?:-part(\d+))?$/,
];

/** Turns the path of a disk or partition into `disk` and `partition`. Arrays and logical volumes keep `device`. */
export function splitDevice({ disk, partition, device }: VolumeSelector): VolumeSelector {
  if (!device) return { disk, partition };
  const [, path, number] = DISK_PATHS.map((pattern) => pattern.exec(device)).find(Boolean) ?? [];
  return path ? { disk: { device: path }, partition: number } : { device };
}

/** The disks that these volumes name, for `ActionDefinition.disks`. */
export function disksOf(...volumes: (VolumeSelector | undefined)[]): (DiskSelector | undefined)[] {
  return volumes.map((volume) => splitDevice(volume ?? {})).flatMap(({ disk, device }) => (device ? [] : [disk]));
}

export const absolutePath = text(
  z.string().regex(/^\/\P{Cc}*$/u, 'must be an absolute path with no control characters'),
);

const mount = z
  .strictObject({
    path: text(
      z.string().regex(/^(swap|\/|(\/(?!\.\.?(\/|$))[^/\p{Cc}]+)+)$/u, 'must be swap or a path such as /boot'),
    ),
    ...volumeFields,
    options: text(z.string().regex(/^\S+$/, 'must be mount options such as noatime,nodev')).optional(),
  })
  .superRefine(checkNamedVolume);
export type MountSelector = z.output<typeof mount>;

export const mountList = z.array(mount);

export function checkMounts({ mounts }: { mounts: MountSelector[] }, context: z.RefinementCtx): void {
  if (!mounts.some(({ path }) => path === '/')) refuse(context, ['mounts'], 'must have an entry with the path /');
  const paths = mounts.map(({ path }) => (path === 'swap' ? undefined : path));
  refuseRepeats(context, 'mounts', paths, 'path');
  refuseRepeats(context, 'mounts', mounts.map(splitDevice), 'volume');
}
