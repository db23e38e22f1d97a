import { wipe } from '../../../src/contract/protocol/actions/wipe.ts';
import type { ActionContext } from '../context.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { FullErase } from '../disk/erase/full.ts';
import { clearDisk } from '../disk/erase/quick.ts';
import { chooseTargets } from '../disk/erase/targets.ts';
import { unlockAfterCutErase } from '../disk/erase/unlock.ts';
import { assertUnused } from '../disk/in-use.ts';
import { rereadPartitionTable } from '../disk/partition-table.ts';
import { syncFile } from '../disk/raw.ts';
import { assertWritable, describeDisk, NO_SIZE, READ_ONLY } from '../disk/selection.ts';
import { stopArraysAndVolumes } from '../disk/stack.ts';
import { implement } from './action.ts';

/** Reports the progress of all the disks, each from 0 to 1, as one count of bytes. */
function progressOf(disks: LocalDisk[], context: ActionContext): (disk: LocalDisk, fraction: number) => void {
  const fractions = new Map<LocalDisk, number>();
  const total = disks.reduce((sum, { size }) => sum + size, 0);
  return (disk, fraction) => {
    fractions.set(disk, fraction);
    context.progress(
      disks.reduce((sum, each) => sum + each.size * (fractions.get(each) ?? 0), 0),
      total,
    );
  };
}

export const wipeAction = implement(wipe, async (input, context) => {
  const { drives, readOnly, sizeless, skipped } = await chooseTargets(input, context);
  const targets = drives.flat();
  for (const disk of targets) await stopArraysAndVolumes(disk, context);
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
    await unlockAfterCutErase(disk, context);
    assertWritable(disk);
    if (full) progress(disk, 0);
    else context.willWrite();
    const method = full
      ? await full.erase(disk, (fraction) => progress(disk, fraction))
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

  const allowed = {
    driveErase: input.method === 'secure',
    overwrite: input.method === 'zero' || Boolean(input.fallback),
  };
  // If one disk fails, the others are still erased.
  await Promise.all(
    drives.map(async (disks) => {
      const full = isQuick ? undefined : new FullErase(disks, allowed, context);
      for (const disk of disks)
        await eraseDisk(disk, full).catch((cause) =>
          fail(disk, (cause instanceof Error && cause.message) || 'stopped'),
        );
    }),
  );
  const skip = (disk: LocalDisk, reason: string): void =>
    void skipped.push(`${describeDisk(disk)} is not erased: ${reason}`);
  // A quick wipe only prepares an install and promises nothing about the data, so a read-only disk is just a warning.
  for (const disk of readOnly) (isQuick ? skip : fail)(disk, READ_ONLY);
  // A locked drive still has its data, unlike one that has failed.
  for (const disk of sizeless)
    await unlockAfterCutErase(disk, context).then(
      () => skip(disk, NO_SIZE),
      (cause: Error) => fail(disk, cause.message),
    );
  context.signal.throwIfAborted();
  if (targets.length === 0 && readOnly.length + sizeless.length > 0) failures.push('no disk can be written');
  if (failures.length > 0) throw new Error([...failures, ...skipped].join('; '));
  return { warnings: skipped };
});
