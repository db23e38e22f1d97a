import type { InputOf } from '../../../src/protocol/actions/definition.ts';
import { wipe } from '../../../src/protocol/actions/wipe.ts';
import { matches } from '../../../src/protocol/disk-match.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { clearDisk } from '../disk/erase/quick.ts';
import { eraseAndCheck, planSecureErase } from '../disk/erase/secure.ts';
import { zeroDisk } from '../disk/erase/zero.ts';
import { assertUnused } from '../disk/in-use.ts';
import { rereadPartitionTable } from '../disk/partition-table.ts';
import { clearEnds, syncFile } from '../disk/raw.ts';
import { describeDisk, describeSelector } from '../disk/selection.ts';
import { takeApart } from '../disk/stack.ts';
import { type ActionContext, implement } from './action.ts';

type Input = InputOf<typeof wipe>;

/** A drive with two paths to it, as in a SAS shelf or a SAN, shows as two devices with one WWN. */
const isSameDrive = (a: LocalDisk, b: LocalDisk): boolean => a.device === b.device || (a.wwn !== '' && a.wwn === b.wwn);

async function chooseTargets({ disk, all, keep }: Input, context: ActionContext): Promise<LocalDisk[]> {
  const { disks } = context.host;
  const present = await disks.list();
  for (const selector of keep) {
    // A slip in a serial would otherwise erase the very disk that it was to save.
    if (!present.some((candidate) => matches(candidate, selector))) {
      const seen = present.map(describeDisk).join('; ');
      throw new Error(
        `keep: no disk matches ${describeSelector(selector)}, so nothing is erased. The agent sees ${seen}`,
      );
    }
    if (selector.device) await disks.identify(selector, context);
  }
  const named = all ? present.filter(({ removable }) => !removable) : [await disks.identify(disk, context)];
  const kept = present.filter((candidate) => keep.some((selector) => matches(candidate, selector)));
  const targets = named.filter((candidate) => !kept.some((other) => isSameDrive(candidate, other)));
  // With no disk in sight a driver is probably missing, and success would pass a dirty machine as clean.
  if (named.length === 0) throw new Error('the agent sees no fixed disk to erase');
  if (!all && targets.length === 0) throw new Error(`${named[0]?.device} is both the disk to erase and one to keep`);
  return targets;
}

/** Returns the method that was used. */
async function erase(
  disk: LocalDisk,
  input: Input,
  context: ActionContext,
  advance: (bytes: number) => void,
): Promise<string> {
  if (input.method === 'secure') {
    try {
      const plan = await planSecureErase(disk);
      context.signal.throwIfAborted();
      context.willWrite();
      await eraseAndCheck(disk, plan);
      await clearEnds({ ...disk, offset: 0 });
      advance(disk.size);
      return plan.method;
    } catch (error) {
      context.signal.throwIfAborted();
      const problem = `no secure erase: ${(error as Error).message}`;
      if (!input.fallback) throw new Error(`${problem}. Set fallback: zero to overwrite it instead`);
      context.log(`${disk.device}: ${problem}`);
    }
  }
  context.willWrite();
  // First also when zeroing, so that a wipe cut short leaves nothing that boots or assembles.
  await clearDisk(disk, context);
  if (input.method === 'quick') return 'quick';
  await zeroDisk(disk, context.signal, advance);
  return 'zero';
}

export const wipeAction = implement(wipe, async (input, context) => {
  const targets = await chooseTargets(input, context);
  for (const disk of targets) await takeApart(disk, context);
  for (const disk of targets) await assertUnused(disk.device, disk.path);

  const total = targets.reduce((sum, { size }) => sum + size, 0);
  let done = 0;
  const advance = (bytes: number): void => {
    done += bytes;
    context.progress(done, total);
  };
  // One bad disk does not save the others from being erased.
  const failures = await Promise.all(
    targets.map(async (disk) => {
      const { device, serial, wwn } = disk;
      try {
        const method = await erase(disk, input, context, advance);
        await syncFile(disk.path);
        await rereadPartitionTable(disk, context.signal);
        context.erased({ device, serial, wwn, method, error: '' });
        context.log(`erased ${describeDisk(disk)}: ${method}`);
        return [];
      } catch (cause) {
        const error = (cause instanceof Error && cause.message) || 'stopped';
        context.erased({ device, serial, wwn, method: input.method, error });
        return [`${describeDisk(disk)} is not erased: ${error}`];
      }
    }),
  );
  context.signal.throwIfAborted();
  if (failures.flat().length > 0) throw new Error(failures.flat().join('; '));
  return undefined;
});
