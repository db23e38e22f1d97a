import { MiB } from '../../../../src/contract/protocol/scalars.ts';
import type { ActionContext } from '../../context.ts';
import type { LocalDisk } from '../disks.ts';
import { readPartitionTable } from '../partition-table.ts';
import { clearEnds, type Region, writeZeros } from '../raw.ts';
import { destroyKeySlots } from './luks.ts';
import { placesInLogicalVolumes } from './lvm-layout.ts';

/** Ceph refuses a device that has any copy of a BlueStore label. These are `bdev_label_positions` in its source. */
const CEPH_LABELS = [0, 1, 10, 100, 1000].map((gibibytes) => gibibytes * 1024 * MiB);
const CEPH_LABEL_BYTES = 4096;

async function clearCephLabels(region: Region, log: ActionContext['log']): Promise<void> {
  // Corrupt metadata must not make a disk impossible to clear.
  const inVolumes = await placesInLogicalVolumes(region, CEPH_LABELS).catch((error: Error) => {
    log(`cannot read the LVM metadata at byte ${region.offset}: ${error.message}`);
    return [];
  });
  // A first partition or volume starts at 1 MiB. Its labels survive another tool's wipe, and would be valid in the next
  // one that starts there.
  const orphaned = CEPH_LABELS.map((position) => position + MiB);
  for (const position of new Set([...CEPH_LABELS, ...orphaned, ...inVolumes])) {
    if (position >= 0 && position + CEPH_LABEL_BYTES <= region.size)
      await writeZeros(region.path, region.offset + position, CEPH_LABEL_BYTES);
  }
}

/** Clears the signatures of volumes, then partitions, then the disk: each layer's metadata locates the layer above. */
export async function clearDisk(disk: LocalDisk, { signal, log }: ActionContext): Promise<void> {
  // A corrupt table must not make a disk impossible to clear.
  const table = await readPartitionTable(disk, signal).catch((error: Error) => {
    signal.throwIfAborted();
    log(error.message);
  });
  const regions = [...(table?.partitions ?? []), { offset: 0, size: disk.size }]
    .filter(({ offset }) => offset < disk.size)
    .map(({ offset, size }) => ({ path: disk.path, offset, size: Math.min(size, disk.size - offset) }));
  // Last first, because an extended partition's head covers that of the first logical one.
  for (const region of regions.toSorted((a, b) => b.offset - a.offset)) {
    signal.throwIfAborted();
    await destroyKeySlots(region);
    await clearCephLabels(region, log);
    await clearEnds(region);
  }
}
