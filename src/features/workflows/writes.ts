import { wipe } from '../../contract/protocol/actions/wipe.ts';
import { matches } from '../../contract/protocol/disk-match.ts';
import type { DiskSelector } from '../../contract/protocol/machine.ts';
import { formatBytes } from '../../contract/protocol/scalars.ts';
import type { Disk } from '../../contract/protocol/wire.ts';
import type { Preview } from '../../contract/schema/preview.ts';
import type { HardwareRow } from '../hardware/index.ts';
import { knownInput, type Plan, type Step, stepsOf } from '../templates/index.ts';

function describeDisk({ device, size, model, serial }: Disk): string {
  return `${device} (${[formatBytes(size), model, serial && `serial ${serial}`].filter(Boolean).join(', ')})`;
}

function describeChoice(selector: DiskSelector | undefined, disks: Disk[]): string {
  const [found, another] = disks.filter((disk) => matches(disk, selector ?? {}));
  if (found && !another) return describeDisk(found);
  if (!selector) return 'its only fixed disk';
  const demands = Object.entries(selector).map((demand) => demand.join(' '));
  return `the disk with ${demands.join(' and ')}`;
}

function writtenBy(step: Step, { spec, status }: HardwareRow): string[] {
  const { definition, action } = step;
  const disks = (status.inventory?.disks ?? []) as Disk[];
  const input = knownInput(step);
  const { all, keep = [] } = (definition.name === wipe.name && wipe.input.safeParse(input).data) || {};
  if (all) {
    const wiped = disks.filter((disk) => !disk.removable && !keep.some((kept) => matches(disk, kept)));
    const spared = keep.map((kept) => `, but not ${describeChoice(kept, disks)}`).join('');
    return [...wiped.map(describeDisk), `${wiped.length > 0 ? 'any other' : 'every'} fixed disk${spared}`];
  }
  const named = input === undefined ? [] : (definition.disks?.(input) ?? []);
  if (named.length === 0) return [`any disk that the action "${action.name}" chooses`];
  return named.map((selector) => describeChoice(selector ?? spec.disks?.[0], disks));
}

/** The disks that a plan may write, according to each machine's last inventory. `machines` is by worker. */
export function writesOf(plan: Plan, machines: Record<string, HardwareRow>): Preview['writes'] {
  const steps = stepsOf(plan).filter(({ definition, action }) => definition.writesDisk && action.if !== false);
  return Object.entries(machines).flatMap(([worker, machine]) => {
    const disks = new Set(steps.filter((step) => step.worker === worker).flatMap((step) => writtenBy(step, machine)));
    return disks.size > 0 ? { hardware: machine.name, disks: [...disks] } : [];
  });
}
