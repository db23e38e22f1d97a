import type { Command } from 'commander';
import type { Hardware } from '../../schema/hardware.ts';
import { fixedDisks } from '../../schema/inventory.ts';
import { connect } from '../connect.ts';
import { formatTime, print } from '../output.ts';
import { addTargetCommand, machinesOf } from './targets.ts';

interface DiskRecord {
  hardware: string;
  phase: string;
  device?: string;
  serial?: string;
  wwn?: string;
  result: 'erased' | 'cleared' | 'failed' | 'not-erased';
  method?: string;
  at?: string;
  workflow?: string;
  error?: string;
}

/** An erase from before the machine's last use says nothing of what is on the disk now. */
function disksOf({ metadata, status }: Hardware): DiskRecord[] {
  const { phase, inventory, installed, adoptedAt, wipe, erasures = [] } = status;
  const machine = { hardware: metadata.name, phase };
  const since = [installed?.at, adoptedAt, wipe?.state === 'done' ? undefined : wipe?.requestedAt].flatMap(
    (time) => time ?? [],
  );
  const current = erasures.filter(({ at, error }) => error || since.every((time) => at >= time));
  const tried = current.map((erasure): DiskRecord => {
    const result = erasure.error ? 'failed' : erasure.method === 'quick' ? 'cleared' : 'erased';
    return { ...machine, ...erasure, result };
  });
  const untried = (inventory ? fixedDisks(inventory) : [])
    .filter(
      (disk) => !tried.some(({ serial, device }) => (disk.serial ? serial === disk.serial : device === disk.device)),
    )
    .map(({ device, serial, wwn }): DiskRecord => ({ ...machine, device, serial, wwn, result: 'not-erased' }));
  const disks = [...tried, ...untried].sort((a, b) => `${a.device}`.localeCompare(`${b.device}`));
  return disks.length > 0 ? disks : [{ ...machine, result: 'not-erased', error: 'its disks are not known' }];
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
      detail: ({ error }) => error,
    });
  });
}
