import { partitionTypes } from '../../../src/contract/protocol/actions/partition.ts';
import { formatBytes, MiB } from '../../../src/contract/protocol/scalars.ts';
import type { ActionContext } from '../context.ts';
import type { LocalDisk } from './disks.ts';
import { findRootOn } from './files/installed-system.ts';
import { endOf, growLastPartition, lastPartition, readPartitionTable, usableEnd } from './partition-table.ts';
import { partitionVolume, probe, type Volume } from './volume.ts';

// Nothing would use more space in these, and a RAID array's metadata may be at the end of its partition.
const FIXED_TYPES = ['swap', 'efi', 'bios-boot', 'raid'] as const;
const FIXED_CONTENTS = ['swap', 'vfat', 'linux_raid_member'];

/** What the partition is, if it must keep its size. An image may leave swap for its first boot to format. */
async function fixedKind(volume: Volume, signal: AbortSignal): Promise<string | undefined> {
  const { type = '' } = await probe(volume, signal);
  if (FIXED_CONTENTS.includes(type)) return type;
  return FIXED_TYPES.find((name) => Object.values<unknown>(partitionTypes[name]).includes(volume.partition?.type));
}

/**
 * Adds the disk's free space, up to `limit`, to the last partition, because not every image has growpart. Returns
 * warnings if the root filesystem does not get the space. The kernel must already know the partitions.
 */
export async function growIntoFreeSpace(
  disk: LocalDisk,
  { signal, log }: ActionContext,
  limit?: number,
): Promise<string[]> {
  const table = await readPartitionTable(disk, signal);
  const last = table && lastPartition(table);
  if (!table || !last) return [];
  const end = limit ?? usableEnd(disk, table.kind);
  const free = end - endOf(last);
  if (free <= 0) return [];
  const volume = partitionVolume(disk, last);
  const advice = 'Use an image whose root lies last, or set grow: false if this is intended';
  const kind = await fixedKind(volume, signal);
  if (kind) {
    const problem = `root cannot grow, because ${volume.name} (${kind}) lies last. ${formatBytes(free)} stay unused`;
    return free > MiB ? [`${problem}. ${advice}`] : [];
  }

  // If no root is found, it may be a logical volume inside this partition.
  const root = await findRootOn(disk, signal).catch(() => signal.throwIfAborted());
  const isContainer = /^(LVM2_member|crypto_LUKS)$/.test((await probe(volume, signal)).type ?? '');
  await growLastPartition(disk, table, last, end, signal);
  log(`grew ${volume.name} to ${formatBytes(last.size + free)}`);
  const warnings: string[] = [];
  if (root && root.name !== volume.name && !isContainer)
    warnings.push(
      `root (${root.name}) cannot grow, because ${volume.name} lies last and got the free space. ${advice}`,
    );
  const beyondTable = usableEnd(disk, 'gpt') - usableEnd(disk, table.kind);
  if (beyondTable > 0)
    warnings.push(
      `an MBR cannot reach the last ${formatBytes(beyondTable)} of ${disk.device}. Use an image with a GPT`,
    );
  return warnings;
}
