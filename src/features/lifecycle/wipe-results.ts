import { erasureResult } from '../../contract/protocol/erasure.ts';
import type { Wipe } from '../../contract/schema/lifecycle.ts';
import {
  diskKey,
  disksNotAmong,
  erasuresOfWipe,
  judgeWipe,
  UNSEEN,
  unrecordedDisks,
} from '../../contract/schema/wipes.ts';
import type { HardwareRow, Transition } from '../hardware/index.ts';

// Whether a wipe whose workflow succeeded has done what was promised. Only the disks' own records count. No I/O.

export function quarantined(wipe: Wipe, message: string): Transition {
  return {
    type: 'quarantined',
    message,
    status: { wipe: { ...wipe, state: 'failed', message, finishedAt: new Date().toISOString() } },
  };
}

/** A drive that has died is not seen, so the erase succeeds without it, and its data would pass on with the machine. */
function disksMissed({ name, status }: HardwareRow, wipe: Wipe): Transition | undefined {
  const { inventory, erasures = [] } = status;
  const missed = disksNotAmong(disksNotAmong(wipe.disks ?? [], inventory?.disks ?? []), erasuresOfWipe(status));
  if (missed.length === 0) return undefined;
  const keys = missed.map(diskKey);
  const again = wipe.reason === 'retire' ? `retire ${name}` : `wipe ${name}${wipe.quick ? ' --quick' : ''}`;
  const transition = quarantined(
    wipe,
    `the agent no longer sees ${keys.join(', ')}, and erased the other disks. Take out what it missed, and run: ingot hardware ${again}`,
  );
  const failure = { method: 'none', error: UNSEEN, at: new Date().toISOString(), workflow: wipe.workflow ?? '' };
  const others = erasures.filter((each) => each.workflow === wipe.workflow || !keys.includes(diskKey(each)));
  return {
    ...transition,
    status: { ...transition.status, erasures: [...others, ...missed.map((disk) => ({ ...disk, ...failure }))] },
  };
}

/** A site's own template may do less than the full erase that was asked for. */
function templateFellShort({ name, status }: HardwareRow, wipe: Wipe, template: string): Transition | undefined {
  if (wipe.quick || judgeWipe(status) === 'full') return undefined;
  const records = erasuresOfWipe(status);
  const cleared = records.filter((each) => erasureResult(each) !== 'erased').map(diskKey);
  const untouched = unrecordedDisks(status).map(diskKey);
  const faults = [
    cleared.length > 0 && `left the data on ${cleared.join(', ')} readable`,
    untouched.length > 0 ? `did not erase ${untouched.join(', ')}` : records.length === 0 && 'erased no disk',
  ];
  const isRetiring = wipe.reason === 'retire';
  const message = [
    `a full erase was asked for, but the template ${template} ${faults.filter(Boolean).join(' and ')}`,
    `Give it a wipe action with {all: true, method: secure, fallback: zero}, and run: ingot hardware ${isRetiring ? 'retire' : 'wipe'} ${name}`,
    !isRetiring && `To do with less: ingot hardware wipe ${name} --quick`,
  ];
  return quarantined(wipe, message.filter(Boolean).join('. '));
}

/** The quarantine of a machine whose disks are not as was asked, although the workflow of `template` succeeded. */
export function shortfall(row: HardwareRow, wipe: Wipe, template: string): Transition | undefined {
  return disksMissed(row, wipe) ?? templateFellShort(row, wipe, template);
}
