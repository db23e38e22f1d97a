// Which volumes are encrypted.

import { basename } from 'node:path';
import { MiB } from '../../../../src/contract/protocol/scalars.ts';
import { attribute, entries, holders } from '../../system/sysfs.ts';
import type { LocalDisk } from '../disks.ts';
import { layersOf } from '../stack.ts';
import { probe, type Volume, volumesOn } from '../volume.ts';

/** The two copies of LUKS2's metadata and its key slots, as cryptsetup lays them out by default. */
export const LUKS_HEADER_BYTES = 16 * MiB;

/** A field of the header, which tells Ingot's volumes from those that come in an image. */
export const OWN_SUBSYSTEM = 'ingot';

export interface OpenLuks {
  /** Under /dev/mapper. */
  name: string;
  uuid: string;
  /** The device that has its header. */
  device: string;
}

/** `block` is the kernel's name for a block device. */
async function openLuksAt(block: string): Promise<OpenLuks | undefined> {
  const directory = `/sys/class/block/${block}`;
  const id = /^CRYPT-LUKS2-(\w{8})(\w{4})(\w{4})(\w{4})(\w{12})-/.exec(await attribute(`${directory}/dm/uuid`));
  if (!id) return undefined;
  const [below] = await entries(`${directory}/slaves`);
  return { name: await attribute(`${directory}/dm/name`), uuid: id.slice(1).join('-'), device: `/dev/${below}` };
}

export async function luksBeneath({ disk, path }: Volume): Promise<OpenLuks[]> {
  if (disk) return [];
  return (await Promise.all((await layersOf(path)).map(openLuksAt))).filter((each) => each !== undefined);
}

async function isBlockEncrypted(block: string): Promise<boolean> {
  if (await openLuksAt(block)) return true;
  const below = await entries(`/sys/class/block/${block}/slaves`);
  return below.length > 0 && (await Promise.all(below.map(isBlockEncrypted))).every(Boolean);
}

/** Whether none of it reaches a disk in plain text. */
export async function isEncrypted({ disk, path }: Volume): Promise<boolean> {
  return !disk && isBlockEncrypted(basename(path));
}

async function hasLuksAbove(block: string): Promise<boolean> {
  for (const holder of await holders(block))
    if ((await openLuksAt(holder)) || (await hasLuksAbove(holder))) return true;
  return false;
}

/** Whether the disk has a volume that `encrypt` made: on a partition, or open on an array or a logical volume. */
export async function hasEncryptedVolume(disk: LocalDisk, signal: AbortSignal): Promise<boolean> {
  for (const volume of await volumesOn(disk, signal))
    if ((await probe(volume, signal)).subsystem === OWN_SUBSYSTEM) return true;
  return disk.kind === 'real' && hasLuksAbove(basename(disk.path));
}
