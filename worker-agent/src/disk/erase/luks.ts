import { MiB } from '../../../../src/contract/protocol/scalars.ts';
import { LUKS_HEADER_BYTES } from '../luks/layers.ts';
import { type Region, withFile, writeZeros } from '../raw.ts';
import { placesInLogicalVolumes } from './lvm-layout.ts';

const LUKS_MAGIC = Buffer.from('LUKS\xba\xbe', 'latin1');
/** From `struct mdp_superblock_1` in Linux's md_p.h. Metadata 1.1 is at the start of a member, and 1.2 at 4 KiB. */
const MD = { magic: 0xa92b4efc, places: [0, 4096], dataOffsetAt: 128, bytes: 256 };
/** LVM's default extent. The extents of a volume need not be in one piece. */
const EXTENT = 4 * MiB;

function read({ path, offset }: Region, at: number, length: number): Promise<Buffer> {
  return withFile(path, 'r', async (file) => (await file.read(Buffer.alloc(length), 0, length, offset + at)).buffer);
}

const isInside = ({ size }: Region, at: number): boolean => at >= 0 && at < size;

async function startsLuks(region: Region, at: number): Promise<boolean> {
  return isInside(region, at) && (await read(region, at, LUKS_MAGIC.length)).equals(LUKS_MAGIC);
}

/** The part of an array's member that holds the array's data. */
async function arrayData(region: Region): Promise<Region | undefined> {
  for (const place of MD.places) {
    const superblock = await read(region, place, MD.bytes);
    const start = Number(superblock.readBigUInt64LE(MD.dataOffsetAt)) * 512;
    if (superblock.readUInt32LE() === MD.magic && isInside(region, start))
      return { path: region.path, offset: region.offset + start, size: region.size - start };
  }
  return undefined;
}

async function zero(region: Region, at: number, length: number): Promise<void> {
  if (isInside(region, at)) await writeZeros(region.path, region.offset + at, Math.min(length, region.size - at));
}

async function headersInLogicalVolumes(region: Region): Promise<number[]> {
  const starts = await placesInLogicalVolumes(region, [0]);
  if (!(await Promise.all(starts.map((at) => startsLuks(region, at)))).includes(true)) return [];
  const extents = Array.from({ length: LUKS_HEADER_BYTES / EXTENT }, (_, index) => index * EXTENT);
  return placesInLogicalVolumes(region, extents);
}

/**
 * Zeroes the key slots of the LUKS volumes in a region, also of those on an array or a logical volume. A slot that is left
 * still opens the data.
 */
export async function destroyKeySlots(region: Region): Promise<void> {
  // A sector that cannot be read, or corrupt metadata, must not make a disk impossible to clear.
  const data = await arrayData(region).catch(() => undefined);
  const inner = data ?? region;
  for (const at of await headersInLogicalVolumes(inner).catch(() => [])) await zero(inner, at, EXTENT);
  // Of a striped array only one member has the magic, and each has a part of the slots.
  if (data || (await startsLuks(region, 0).catch(() => true))) await zero(inner, 0, LUKS_HEADER_BYTES);
}
