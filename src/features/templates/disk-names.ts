import { matches } from '../../contract/protocol/disk-match.ts';
import type { DiskSelector } from '../../contract/protocol/machine.ts';
import type { Disk } from '../../contract/protocol/wire.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { fieldName } from '../../contract/schema/validate.ts';
import type { MachineView, Step } from './plan.ts';
import { mapTexts } from './values.ts';

const DEVICE_PATH = /\/dev\/[\w/:.-]*\w/g;

/** The kernel puts a `p` before the number only if the disk's name ends in a digit. udev's links get `-part`. */
function partitionOf(disk: string, number: string): string {
  return `${disk}${disk.startsWith('/dev/disk/') ? '-part' : /\d$/.test(disk) ? 'p' : ''}${number}`;
}

/** If `path` is one of `disks` with a number joined on in the wrong way, the partition that it was meant for. */
function meantPartition(path: string, disks: string[]): string | undefined {
  if (disks.includes(path)) return undefined;
  const readings = disks.flatMap((disk) => {
    const number = path.startsWith(disk) && /^(?:p|-part)?([1-9]\d{0,2})$/.exec(path.slice(disk.length))?.[1];
    return number ? [partitionOf(disk, number)] : [];
  });
  return readings.includes(path) ? undefined : readings[0];
}

/**
 * Warnings of device names in a step that cannot be what was meant. Scripts and containers' variables count too.
 * `named` are the disks that the action chooses, and `found` those of the machine's inventory.
 */
export function reviewDiskNames(
  { action }: Step,
  named: DiskSelector[],
  machine: MachineView,
  found: Disk[],
): Problem[] {
  const disks = [...machine.disks, ...found].flatMap(({ device }) => device ?? []);
  const warnings = new Map<string, Problem>();
  mapTexts(action.with, (text, at) => {
    for (const [path] of text.matchAll(DEVICE_PATH)) {
      const meant = meantPartition(path, disks);
      if (!meant || warnings.has(path)) continue;
      const field = action.from ? action.field : `${action.field}.${fieldName(['with', ...at])}`;
      warnings.set(path, {
        field,
        message: `${path} is no disk or partition of ${machine.name}`,
        hint: `Write ${meant}`,
      });
    }
  });
  for (const selector of found.length > 0 && warnings.size === 0 ? named : []) {
    if (found.some((disk) => matches(disk, selector))) continue;
    const seen = found.map(({ device, serial }) => (serial ? `${device} (${serial})` : device)).join(', ');
    const message = `no disk that ${machine.name} had at its last netboot matches ${JSON.stringify(selector)}`;
    warnings.set(message, { field: action.field, message, hint: `It had ${seen}` });
  }
  return [...warnings.values()];
}
