import { matches } from '../../../src/contract/protocol/disk-match.ts';
import type { DiskSelector } from '../../../src/contract/protocol/machine.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import type { Disk } from '../../../src/contract/protocol/wire.ts';
import type { ActionContext } from '../context.ts';
import type { LocalDisk } from './disks.ts';
import { unlockAfterCutErase } from './erase/unlock.ts';
import { assertUnused } from './in-use.ts';

export function describeSelector(selector: DiskSelector): string {
  return Object.entries(selector)
    .map(([key, value]) => `${key} ${value}`)
    .join(', ');
}

export function describeDisk({ device, size, serial, wwn, model, rotational, removable }: Disk): string {
  const facts = [formatBytes(size), model, serial && `serial ${serial}`, wwn && `wwn ${wwn}`];
  return `${device} (${[...facts, rotational && 'rotational', removable && 'removable'].filter(Boolean).join(', ')})`;
}

export const READ_ONLY = 'it is read-only. Replace it, or turn its write protection off';
export const NO_SIZE = 'it reports no size. It may have failed';

/** The devices that an action has set out to overwrite since the machine started. */
export const overwrittenDisks = new Set<string>();

/** With those that cannot be written. If a failed or locked disk did not count, its neighbour would be taken for it. */
export async function presentDisks({ host }: ActionContext): Promise<LocalDisk[]> {
  const disks = [...(await host.disks.list()), ...(await host.disks.listUnwritable())];
  // An empty card reader is not a disk.
  return disks.filter(({ size, removable }) => size > 0 || !removable);
}

/** A disk that reports no size may be of any size. */
const mayMatch = (disk: LocalDisk, selector: DiskSelector = {}): boolean =>
  matches(disk, disk.size > 0 ? selector : { ...selector, minSize: undefined, maxSize: undefined });

export const isWritable = ({ size, isReadOnly }: LocalDisk): boolean => size > 0 && !isReadOnly;

export function assertWritable(disk: LocalDisk): LocalDisk {
  if (isWritable(disk)) return disk;
  throw new Error(`${describeDisk(disk)} cannot be used: ${disk.size === 0 ? NO_SIZE : READ_ONLY}`);
}

/** The one disk that matches; with no selector, the only fixed disk. */
function selectDisk(disks: LocalDisk[], selector: DiskSelector | undefined): LocalDisk {
  const found = disks.filter((disk) => mayMatch(disk, selector));
  const [first] = found;
  if (first && found.length === 1) return first;
  const candidates = (first ? found : disks).map(describeDisk).join('; ');
  if (!first) {
    const problem = selector ? `no disk matches ${describeSelector(selector)}` : 'there is no fixed disk';
    const hint = !selector && candidates ? ". To use a removable disk, name it in the Hardware's spec.disks" : '';
    throw new Error(`${problem}. The agent sees ${candidates || 'no disks at all'}${hint}`);
  }
  const problem = selector ? `disks match ${describeSelector(selector)}` : 'disks could be the system disk';
  throw new Error(
    `${found.length} ${problem}: ${candidates}. Name one by its serial or wwn, in the action or in the Hardware's spec.disks`,
  );
}

/** A serial or WWN always names the same disk. Any other selector is pinned to the disk that it first matched. */
function checkPin(disk: Disk, selector: DiskSelector | undefined, context: ActionContext): void {
  if (selector?.serial ?? selector?.wwn) return;
  const device = selector ? (selector.device ?? describeSelector(selector)) : 'the system disk';
  const pin = context.machine.pins.find((candidate) => candidate.device === device);
  if (!pin) {
    if (disk.serial || disk.wwn) context.pin({ device, serial: disk.serial, wwn: disk.wwn });
  } else if ((pin.serial && pin.serial !== disk.serial) || (pin.wwn && pin.wwn !== disk.wwn)) {
    const was = [pin.serial && `serial ${pin.serial}`, pin.wwn && `wwn ${pin.wwn}`].filter(Boolean).join(', ');
    throw new Error(
      `${device} first meant the disk with ${was}, and now means ${describeDisk(disk)}. Name the disk by its serial or wwn or, if it was replaced, run: ingot hardware unpin ${context.machine.name}`,
    );
  }
}

/**
 * The one disk that `given` means (undefined: the system disk), checked against its pin. If no disk or several
 * disks match, the error lists the candidates.
 */
export async function identifyDisk(given: DiskSelector | undefined, context: ActionContext): Promise<LocalDisk> {
  const selector = given ?? context.machine.disks[0];
  const disk = selectDisk(await presentDisks(context), selector);
  checkPin(disk, selector, context);
  return disk;
}

/** Like `identifyDisk`, and the disk must be writable. */
export async function findDisk(given: DiskSelector | undefined, context: ActionContext): Promise<LocalDisk> {
  return assertWritable(await identifyDisk(given, context));
}

/** Like `findDisk`, for a disk that is about to be overwritten: no part of it may be in use. */
export async function findUnusedDisk(selector: DiskSelector | undefined, context: ActionContext): Promise<LocalDisk> {
  const disk = await identifyDisk(selector, context);
  await assertUnused(disk.device, disk.path);
  await unlockAfterCutErase(disk, context);
  overwrittenDisks.add(assertWritable(disk).device);
  return disk;
}

/**
 * For actions that may need no disk: an ambiguous system disk is not an error, but one that differs from its pin is.
 */
export async function systemDiskIfClear(context: ActionContext): Promise<LocalDisk | undefined> {
  const found = (await presentDisks(context)).filter((disk) => mayMatch(disk, context.machine.disks[0]));
  return found.length === 1 && found.every(isWritable) ? findDisk(undefined, context) : undefined;
}
