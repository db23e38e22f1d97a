import type { Command } from 'commander';
import type { Hardware } from '../../../contract/schema/hardware.ts';
import { type DiskState, diskStates, wipeWords } from '../../../contract/schema/wipes.ts';
import { connect } from '../connect.ts';
import { formatTime, print } from '../output.ts';
import { addTargetCommand, machinesOf } from './targets.ts';

type DiskRecord = DiskState & { hardware: string; phase: string };

function disksOf({ metadata, status }: Hardware): DiskRecord[] {
  const disks = diskStates(status);
  if (disks.length === 0) disks.push({ result: 'not-erased', error: 'its disks are not known' });
  return disks.map((disk) => ({ hardware: metadata.name, phase: status.phase, ...disk }));
}

/** What the result and the method of a disk's erasure leave out. */
export function detailOf({ result, error, verified }: DiskState): string | undefined {
  if (result === 'cleared') return wipeWords(true);
  return error ?? (verified ? 'verified by sampled reads' : undefined);
}

export function addErasuresCommand(hardware: Command): void {
  const command = hardware.command('erasures');
  addTargetCommand(command, 'Show for each disk, by its serial, whether and how it was erased.', [
    '-l rack=r1',
    '--phase retired -o csv',
  ]).action(async (names: string[]) => {
    const items = (await machinesOf(command, connect(), names)).flatMap(disksOf);
    print(command, { items }, items, {
      hardware: ({ hardware }) => hardware,
      phase: ({ phase }) => phase,
      device: ({ device }) => device,
      serial: ({ serial, wwn }) => serial || wwn,
      result: ({ result }) => result,
      method: ({ method }) => method,
      time: ({ at }) => formatTime(at),
      detail: detailOf,
    });
  });
}
