import type { InputOf } from '../../../../src/contract/protocol/actions/definition.ts';
import type { wipe } from '../../../../src/contract/protocol/actions/wipe.ts';
import { matches } from '../../../../src/contract/protocol/disk-match.ts';
import type { MachineContext } from '../../../../src/contract/protocol/machine.ts';
import type { ActionContext } from '../../context.ts';
import type { LocalDisk } from '../disks.ts';
import { describeDisk, describeSelector, identifyDisk, isWritable, presentDisks } from '../selection.ts';

interface Targets {
  /** The devices to erase, by the drive that they are on. */
  drives: LocalDisk[][];
  /** Disks that should be erased, but are read-only. */
  readOnly: LocalDisk[];
  /** Disks that should be erased, but report no size. */
  sizeless: LocalDisk[];
  /** A line for each disk that `all` leaves alone. */
  skipped: string[];
}

/** A drive with two paths to it, as in a SAS shelf or a SAN, shows as two devices with one WWN. */
const isSameDisk = (a: LocalDisk, b: LocalDisk): boolean => a.device === b.device || (a.wwn !== '' && a.wwn === b.wwn);

function byDrive(disks: LocalDisk[]): LocalDisk[][] {
  const drives = new Map<string, LocalDisk[]>();
  for (const disk of disks) {
    const key = /^\/dev\/nvme\d+/.exec(disk.device)?.[0] ?? (disk.wwn || disk.device);
    drives.set(key, [...(drives.get(key) ?? []), disk]);
  }
  return [...drives.values()];
}

/**
 * A removable disk may be a technician's stick or a BMC's virtual media. So it is the machine's own only if it is in a
 * drive bay, a workflow has used this very disk, or its record names it by more than a bare path.
 */
function isOwn(disk: LocalDisk, { disks, pins }: MachineContext): boolean {
  if (!disk.removable || disk.isOnSata) return true;
  const pinned = pins.filter(({ serial, wwn }) => serial === disk.serial && wwn === disk.wwn);
  if (pinned.length > 0 && (disk.serial || disk.wwn)) return true;
  return disks.some((selector) => {
    const { serial, wwn, device = '' } = selector;
    const isPinned = pinned.some((pin) => pin.device === device);
    return matches(disk, selector) && Boolean(serial || wwn || device.startsWith('/dev/disk/') || isPinned);
  });
}

export async function chooseTargets(
  { disk, all, keep }: InputOf<typeof wipe>,
  context: ActionContext,
): Promise<Targets> {
  const present = await presentDisks(context);
  for (const selector of keep) {
    // A typing error in a serial would otherwise erase the disk that it was meant to keep.
    if (!present.some((candidate) => matches(candidate, selector))) {
      const seen = present.map(describeDisk).join('; ');
      throw new Error(
        `keep: no disk matches ${describeSelector(selector)}, so nothing is erased. The agent sees ${seen}`,
      );
    }
    if (selector.device) await identifyDisk(selector, context);
  }
  const kept = present.filter((candidate) => keep.some((selector) => matches(candidate, selector)));
  const isKept = (candidate: LocalDisk): boolean => kept.some((other) => isSameDisk(candidate, other));
  if (!all) {
    const named = await identifyDisk(disk, context);
    if (isKept(named)) throw new Error(`${named.device} is both the disk to erase and one to keep`);
    return { drives: [[named]], readOnly: [], sizeless: [], skipped: [] };
  }

  // If no disk is visible, a driver is probably missing, and success would report a machine with data as erased.
  if (!present.some((candidate) => isOwn(candidate, context.machine)))
    throw new Error('the agent sees no fixed disk to erase');
  const whySkipped = (candidate: LocalDisk): string | undefined => {
    if (isKept(candidate)) return '`keep` names it';
    if (isOwn(candidate, context.machine)) return undefined;
    return "it is removable. To have it erased, name it by its serial in the Hardware's spec.disks";
  };
  const chosen = present.filter((candidate) => !whySkipped(candidate));
  return {
    drives: byDrive(chosen.filter(isWritable)),
    readOnly: chosen.filter(({ size, isReadOnly }) => size > 0 && isReadOnly),
    sizeless: chosen.filter(({ size }) => size === 0),
    skipped: present.filter(whySkipped).map((other) => `${describeDisk(other)} is not erased: ${whySkipped(other)}`),
  };
}
