import { wipe } from '../../../src/contract/protocol/actions/wipe.ts';
import type { ActionContext } from '../context.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { FullErase } from '../disk/erase/full.ts';
import { clearDisk } from '../disk/erase/quick.ts';
import { chooseTargets } from '../disk/erase/targets.ts';
import { assertUnused } from '../disk/in-use.ts';
import { rereadPartitionTable } from '../disk/partition-table.ts';
import { syncFile } from '../disk/raw.ts';
import { describeDisk } from '../disk/selection.ts';
import { takeApart } from '../disk/stack.ts';
import { implement } from './action.ts';

const READ_ONLY = 'it is read-only. Replace it, or turn its write protection off';

/** Reports the disks' shares as one count of bytes. */
function progressOf(disks: LocalDisk[], context: ActionContext): (disk: LocalDisk, share: number) => void {
  const shares = new Map<LocalDisk, number>();
  const total = disks.reduce((sum, { size }) => sum + size, 0);
  return (disk, share) => {
    shares.set(disk, share);
    context.progress(
      disks.reduce((sum, each) => sum + each.size * (shares.get(each) ?? 0), 0),
      total,
    );
  };
}

export const wipeAction = implement(wipe, async (input, context) => {
  const { drives, readOnly, left } = await chooseTargets(input, context);
  const targets = drives.flat();
  for (const disk of targets) await takeApart(disk, context);
  for (const disk of targets) await assertUnused(disk.device, disk.path);

  const isQuick = input.method === 'quick';
  const progress = progressOf(targets, context);
  const failures: string[] = [];
  const fail = (disk: LocalDisk, error: string): void => {
    const { device, serial, wwn } = disk;
    context.erased({ device, serial, wwn, method: input.method, error, verified: false });
    failures.push(`${describeDisk(disk)} is not erased: ${error}`);
  };

  async function eraseDisk(disk: LocalDisk, full: FullErase | undefined): Promise<void> {
    if (full) progress(disk, 0);
    else context.willWrite();
    const method = full
      ? await full.erase(disk, (share) => progress(disk, share))
      : await clearDisk(disk, context).then(() => 'quick');
    await syncFile(disk.path);
    await rereadPartitionTable(disk, context.signal);
    const { device, serial, wwn } = disk;
    context.erased({ device, serial, wwn, method, error: '', verified: !isQuick });
    if (full) progress(disk, 1);
    context.log(
      full
        ? `erased ${describeDisk(disk)}: ${method}, verified`
        : `cleared ${describeDisk(disk)}: quick, so its data is still readable`,
    );
  }

  const means = {
    driveErase: input.method === 'secure',
    overwrite: input.method === 'zero' || Boolean(input.fallback),
  };
  // One bad disk does not save the others from being erased.
  await Promise.all(
    drives.map(async (disks) => {
      const full = isQuick ? undefined : new FullErase(disks, means, context);
      for (const disk of disks)
        await eraseDisk(disk, full).catch((cause) =>
          fail(disk, (cause instanceof Error && cause.message) || 'stopped'),
        );
    }),
  );
  // A quick wipe makes room for an install, and promises nothing about the data.
  for (const disk of readOnly) {
    if (isQuick) left.push(`${describeDisk(disk)} is not erased: ${READ_ONLY}`);
    else fail(disk, READ_ONLY);
  }
  context.signal.throwIfAborted();
  if (failures.length > 0) throw new Error([...failures, ...left].join('; '));
  return { warnings: left };
});
