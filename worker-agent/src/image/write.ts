import type { DiskSelector } from '../../../src/contract/protocol/machine.ts';
import { formatBytes, MiB } from '../../../src/contract/protocol/scalars.ts';
import type { DecodedImage, ImageSink } from '../../../src/imaging/sink.ts';
import { keepHeapSmall } from '../../../src/imaging/streams/garbage.ts';
import type { ActionContext, ActionResult } from '../context.ts';
import { growIntoFreeSpace } from '../disk/grow.ts';
import { moveBackupGpt, rereadPartitionTable } from '../disk/partition-table.ts';
import { writeZeros } from '../disk/raw.ts';
import { findUnusedDisk } from '../disk/selection.ts';
import { DiskWriter } from './disk-writer.ts';

/** Writes the image that `copy` supplies to the chosen disk, and fits its partition table to the disk. */
export async function writeToDisk(
  name: string,
  input: { disk?: DiskSelector; grow?: boolean },
  copy: (sink: ImageSink) => Promise<DecodedImage>,
  context: ActionContext,
): Promise<ActionResult> {
  const { signal } = context;
  const disk = await findUnusedDisk(input.disk, context);
  context.log(`Writing ${name} to ${disk.device}`);
  keepHeapSmall();
  const writer = await DiskWriter.open(disk, signal, context.willWrite);
  const { size, digest, layout } = await copy(writer)
    .then(async (image) => ({ ...image, layout: await writer.commit(image.size) }))
    .finally(() => writer.close());
  context.log(`Wrote ${formatBytes(size)}, ${digest}`);

  if (layout?.table === 'gpt' && layout.diskSize < disk.size) await moveBackupGpt(disk, signal);
  // The disk's old backup GPT or RAID metadata would outlive an MBR, and firmware or the new system may go by them.
  const tail = Math.min(MiB, disk.size - size);
  if (layout?.table === 'mbr') await writeZeros(disk.path, disk.size - tail, tail);
  await rereadPartitionTable(disk, signal);
  const warnings = layout ? [] : [`${name} has no partition table, so ${disk.device} will probably not boot`];
  if (layout && input.grow) {
    warnings.push(...(await growIntoFreeSpace(disk, context)));
    await rereadPartitionTable(disk, signal);
  }
  return { outputs: { digest }, warnings };
}
