import { realpath, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { splitDevice, type VolumeSelector } from '../../../src/contract/protocol/actions/volume.ts';
import type { ActionContext } from '../context.ts';
import { assertRoot, tryProgram } from '../system/program.ts';
import { geometryOf } from '../system/sysfs.ts';
import type { LocalDisk } from './disks.ts';
import { assertUnused } from './in-use.ts';
import { type Extent, withLoopDevice } from './loop.ts';
import { isExtended, type Partition, readPartitionTable } from './partition-table.ts';
import { findDisk } from './selection.ts';

/** A place for a filesystem. */
export interface Volume extends Extent {
  /** What the operator calls it. */
  name: string;
  /** Whether `path` is a block device of exactly this extent. If not, it is a mapped disk and `offset` counts. */
  isDevice: boolean;
  /** Absent for arrays and logical volumes. */
  disk?: LocalDisk;
  partition?: Partition;
}

/** What blkid finds on a volume. */
interface Signature {
  type?: string;
  label?: string;
  uuid?: string;
  /** Of a LUKS2 header. */
  subsystem?: string;
}

function wholeDisk(disk: LocalDisk): Volume {
  const { device, path, size, sectorSize } = disk;
  return { name: device, path, offset: 0, size, sectorSize, isDevice: disk.kind === 'real', disk };
}

export function partitionVolume(disk: LocalDisk, partition: Partition): Volume {
  const name = `${disk.device}${/\d$/.test(disk.device) ? 'p' : ''}${partition.number}`;
  const place = disk.kind === 'real' ? { path: name } : { offset: partition.offset };
  return { ...wholeDisk(disk), name, size: partition.size, partition, ...place };
}

/** A disk's partitions, or the disk itself if it has none. */
export async function volumesOn(disk: LocalDisk, signal: AbortSignal): Promise<Volume[]> {
  const partitions = (await readPartitionTable(disk, signal))?.partitions ?? [];
  if (partitions.length === 0) return [wholeDisk(disk)];
  return partitions.filter((partition) => !isExtended(partition)).map((partition) => partitionVolume(disk, partition));
}

/** A block device in the boot image. It is found by device number, because with no udev LVM's nodes are not links. */
export async function deviceVolume(name: string): Promise<Volume | undefined> {
  const stats = await stat(name).catch(() => undefined);
  if (!stats?.isBlockDevice()) return undefined;
  const { rdev } = stats;
  const directory = await realpath(
    `/sys/dev/block/${(rdev >> 8) & 0xfff}:${(rdev & 0xff) | ((rdev >>> 12) & 0xfff00)}`,
  );
  return { name, path: `/dev/${basename(directory)}`, offset: 0, isDevice: true, ...(await geometryOf(directory)) };
}

async function stackedVolume(device: string, { host }: ActionContext): Promise<Volume> {
  if (!host.inBootImage) throw new Error(`${device} is not a disk given with --disk, nor a partition of one`);
  const volume = await deviceVolume(device);
  if (volume && /^\/dev\/(md|dm-)\d/.test(volume.path)) return volume;
  throw new Error(
    `there is no array or volume ${device}. A raid, lvm or encrypt action must make it, in the same boot`,
  );
}

export async function findVolume(selector: VolumeSelector, context: ActionContext): Promise<Volume> {
  const { disk: wanted, partition, device } = splitDevice(selector);
  if (device) return stackedVolume(device, context);
  const disk = await findDisk(wanted, context);
  if (partition === undefined) return wholeDisk(disk);
  const all = (await volumesOn(disk, context.signal)).flatMap((volume) => volume.partition ?? []);
  const [found, ...others] = all.filter(({ number, name }) => String(number) === partition || name === partition);
  if (found && others.length === 0) return partitionVolume(disk, found);
  const listing = all.map(({ number, name }) => (name ? `${number} (${name})` : number)).join(', ');
  throw new Error(
    `${disk.device} has ${found ? 'more than one' : 'no'} partition ${partition}. It has ${listing || 'no partitions'}`,
  );
}

/** Like `findVolume`, for a volume that is about to be overwritten. */
export async function findUnusedVolume(selector: VolumeSelector, context: ActionContext): Promise<Volume> {
  const volume = await findVolume(selector, context);
  await assertUnused(volume.name, volume.path);
  return volume;
}

/** If a whole disk is named and it has partitions, the user probably forgot `partition` and would lose them all. */
export async function assertUnpartitioned({ name, disk, partition }: Volume, signal: AbortSignal): Promise<void> {
  if (disk && !partition && (await readPartitionTable(disk, signal))?.partitions.length) {
    throw new Error(`${name} has partitions. Name one, or wipe the disk first to use all of it`);
  }
}

export function withBlockDevice<T>(volume: Volume, purpose: string, use: (device: string) => Promise<T>): Promise<T> {
  if (volume.isDevice) return use(volume.path);
  assertRoot(purpose);
  return withLoopDevice(volume, use);
}

export async function probe({ name, path, offset, size }: Volume, signal: AbortSignal): Promise<Signature> {
  const args = ['--probe', `--offset=${offset}`, `--size=${size}`, '--output=udev', path];
  const { exitCode, stdout, stderr } = await tryProgram('blkid', args, { signal });
  // 2 is "nothing found" and 8 "several signatures".
  if (![0, 2, 8].includes(exitCode)) throw new Error(`cannot read ${name}: ${stderr}`);
  const field = (key: string): string | undefined =>
    new RegExp(`^ID_FS_${key}=(.*)$`, 'm').exec(stdout)?.[1]?.replaceAll('\\x20', ' ');
  return { type: field('TYPE'), label: field('LABEL_ENC'), uuid: field('UUID'), subsystem: field('SUBSYSTEM') };
}
