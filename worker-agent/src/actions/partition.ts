import { partition, typeCode } from '../../../src/contract/protocol/actions/partition.ts';
import { formatBytes, MiB } from '../../../src/contract/protocol/scalars.ts';
import { clearDisk } from '../disk/erase/quick.ts';
import { type NewPartition, rereadPartitionTable, usableEnd, writePartitionTable } from '../disk/partition-table.ts';
import { clearEnds } from '../disk/raw.ts';
import { findUnusedDisk } from '../disk/selection.ts';
import { divide } from '../disk/shares.ts';
import { partitionVolume } from '../disk/volume.ts';
import { implement } from './action.ts';

export const partitionAction = implement(partition, async (input, context) => {
  const { signal } = context;
  const disk = await findUnusedDisk(input.disk, context);
  const sizes = divide(input.partitions, usableEnd(disk, input.table) - MiB, MiB, disk.device);
  const partitions = input.partitions.map(
    ({ name, type, bootable }, index): NewPartition => ({
      number: index + 1,
      offset: sizes.slice(0, index).reduce((sum, size) => sum + size, MiB),
      size: sizes[index] ?? 0,
      type: typeCode(type, input.table) ?? type,
      name,
      bootable,
    }),
  );

  context.willWrite();
  await clearDisk(disk, context);
  // An old RAID or LVM label would become valid again in a new partition that starts at the same offset.
  for (const { offset, size } of partitions) await clearEnds({ path: disk.path, offset, size });
  await writePartitionTable(disk, input.table, partitions, signal);
  await rereadPartitionTable(disk, signal);
  for (const made of partitions) {
    context.log([partitionVolume(disk, made).name, formatBytes(made.size), made.name].filter(Boolean).join('  '));
  }
});
