import { matches } from '../../contract/protocol/disk-match.ts';
import type { DiskSelector } from '../../contract/protocol/machine.ts';
import type { Disk } from '../../contract/protocol/wire.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { fieldName } from '../../contract/schema/validate.ts';
import { partitionOf } from './helpers.ts';
import type { MachineView, Step } from './plan.ts';
import { mapTexts } from './values.ts';

const DEVICE_PATH = /\/dev\/[\w/:.-]*\w/g;

/** The right name of the partition, if `path` joins a number to one of `disks` in the wrong way. */
function meantPartition(path: string, disks: string[]): string | undefined {
  if (disks.includes(path)) return undefined;
  const candidates = disks.flatMap((disk) => {
    const number = path.startsWith(disk) && /^(?:p|-part)?([1-9]\d{0,2})$/.exec(path.slice(disk.length))?.[1];
    return number ? [partitionOf(disk, number)] : [];
  });
  return candidates.includes(path) ? undefined : candidates[0];
}

/**
 * Warns of device names in a step that must be mistakes, also in scripts and in containers' variables.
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
      const message = `${path} is no disk or partition of ${machine.name}`;
      warnings.set(path, { field, message, hint: `Write ${meant}` });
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
