import type { Command } from 'commander';
import { erasureResult } from '../../../contract/protocol/erasure.ts';
import type { ErasureRecord } from '../../../contract/schema/erasure-record.ts';
import { type Hardware, hardwareSchema } from '../../../contract/schema/hardware.ts';
import { type DiskState, diskStates, wipeWords } from '../../../contract/schema/wipes.ts';
import { connect } from '../connect.ts';
import { type Columns, formatTime, print } from '../output.ts';
import { addTargetCommand, machinesOf, targetsOf } from './targets.ts';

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

const diskColumns: Columns<DiskState> = {
  device: ({ device }) => device,
  serial: ({ serial, wwn }) => serial || wwn,
  result: ({ result }) => result,
  method: ({ method }) => method,
  time: ({ at }) => formatTime(at),
  detail: detailOf,
};

async function printHistory(command: Command, names: string[], serial: string | undefined): Promise<void> {
  const client = connect();
  const { selector, phase } = targetsOf(command, names, true);
  const selected = selector || phase ? await machinesOf(command, client, names) : [];
  const references = [...names, ...selected.map(({ metadata }) => metadata.id)];
  const records = new Map<number, ErasureRecord>();
  for (const hardware of references.length > 0 ? references : [undefined]) {
    const { items } = await client.pages<ErasureRecord>('/erasures', { hardware, serial });
    // A misspelt name must not pass for a machine that was never wiped.
    if (items.length === 0 && hardware && !serial && names.length > 0) await client.get(hardwareSchema, hardware);
    for (const record of items) records.set(record.id, record);
  }
  const items = [...records.values()].map((record) => ({ ...record, result: erasureResult(record) }));
  print(command, { items }, items, { hardware: ({ hardware }) => hardware, ...diskColumns });
}

export function addErasuresCommand(hardware: Command): void {
  const command = hardware.command('erasures');
  addTargetCommand(command, 'Show for each disk, by its serial, whether and how it was erased.', [
    '-l rack=r1',
    '--phase retired -o csv',
    '--history node-01',
    '--serial S6B0NL0T123456',
  ])
    .option('--history', 'every wipe there has been, also of deleted machines; with no machine named, of all')
    .option('--serial <serial>', 'the history of the disk with this serial or WWN')
    .action(async (names: string[], { history, serial }: { history?: boolean; serial?: string }) => {
      if (history || serial !== undefined) return printHistory(command, names, serial);
      const items = (await machinesOf(command, connect(), names)).flatMap(disksOf);
      print(command, { items }, items, {
        hardware: ({ hardware }) => hardware,
        phase: ({ phase }) => phase,
        ...diskColumns,
      });
    });
}
