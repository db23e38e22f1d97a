import type { ActionContext } from '../../actions/action.ts';
import type { LocalDisk } from '../disks.ts';
import { readPartitionTable } from '../partition-table.ts';
import { clearEnds } from '../raw.ts';

/** Clears the signatures of every partition and then of the disk: the other way round they could not be found. */
export async function clearDisk(disk: LocalDisk, { signal, log }: ActionContext): Promise<void> {
  // A ruined table must not make a disk impossible to clear.
  const table = await readPartitionTable(disk, signal).catch((error: Error) => {
    signal.throwIfAborted();
    log(error.message);
  });
  for (const { offset, size } of [...(table?.partitions ?? []), { offset: 0, size: disk.size }]) {
    signal.throwIfAborted();
    if (offset < disk.size) await clearEnds({ path: disk.path, offset, size: Math.min(size, disk.size - offset) });
  }
}
