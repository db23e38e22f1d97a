import { type ErasureResult, erasureResult } from '../protocol/erasure.ts';
import type { HardwareStatus } from './hardware.ts';
import type { Wipe } from './lifecycle.ts';

// What a machine's record says about the data on its disks, and the words for that. The server, the CLI and the
// console all use these, so that they agree.

type Status = Pick<
  HardwareStatus,
  'wipe' | 'erasures' | 'inventory' | 'installed' | 'adoptedAt' | 'unwiped' | 'usedSince'
>;
type Erasure = NonNullable<Status['erasures']>[number];
type Identity = Pick<Erasure, 'device' | 'serial' | 'wwn'>;

export type WipeResult = NonNullable<Wipe['result']>;

/** Device paths may change between two boots, so they count only for a disk that has nothing better. */
export const diskKey = ({ serial, wwn, device }: Identity): string => serial || wwn || device;

/** What is promised before a wipe, in prompts and events. */
export const wipeWords = (quick: boolean | undefined): string =>
  quick ? 'quick wipe: the data stays readable' : 'full erase';

/** The records that the machine's last wipe made. */
export const erasuresOfWipe = ({ wipe, erasures = [] }: Status): Erasure[] =>
  erasures.filter(({ workflow }) => workflow === wipe?.workflow);

/** The fixed disks of the inventory that have none of these records. */
export function disksWithout({ inventory }: Status, erasures: Erasure[]): Identity[] {
  const recorded = new Set(erasures.map(diskKey));
  return (inventory?.disks ?? []).filter((disk) => !disk.removable && !recorded.has(diskKey(disk)));
}

/** What the last wipe did, by the disks' own records and whatever its template was asked to do. */
export function judgeWipe(status: Status): WipeResult {
  const erasures = erasuresOfWipe(status);
  const results = erasures.map(erasureResult);
  if (results.length === 0 || results.includes('failed') || disksWithout(status, erasures).length > 0) return 'partial';
  return results.includes('cleared') ? 'quick' : 'full';
}

/** How the machine's last wipe ended. Undefined if it has had none, or that one is unfinished or has failed. */
export function lastWipeOf(status: Status): WipeResult | undefined {
  const { wipe } = status;
  if (wipe?.state !== 'done') return undefined;
  // Earlier versions stored no result, and a later workflow may have replaced the disks' records.
  return wipe.result ?? (erasuresOfWipe(status).length > 0 ? judgeWipe(status) : 'quick');
}

export const WIPE_RESULT_WORDS: Record<WipeResult, string> = {
  full: 'fully erased',
  quick: 'quick wipe only',
  partial: 'not all disks wiped',
};

/** What to show beside the phase of a machine that looks clean and is not, or whose wipe will not make it clean. */
export function wipeCaveat(status: Status & Pick<HardwareStatus, 'phase'>): string | undefined {
  const { phase, wipe, unwiped, usedSince } = status;
  if (phase === 'wiping') return wipe?.quick ? 'quick' : undefined;
  if (phase !== 'available' && phase !== 'retired' && phase !== 'registered') return undefined;
  const result = unwiped || usedSince ? undefined : lastWipeOf(status);
  if (!result) return phase === 'registered' ? undefined : 'not wiped';
  return result === 'full' ? undefined : WIPE_RESULT_WORDS[result];
}

export interface DiskState extends Partial<Erasure> {
  result: ErasureResult | 'not-erased';
}

/** What is known of each disk now. An erase from before the machine's last use says nothing of what is on it. */
export function diskStates(status: Status): DiskState[] {
  const { inventory, installed, adoptedAt, usedSince, wipe, erasures = [] } = status;
  const uses = [installed?.at, adoptedAt, usedSince].filter((time) => time !== undefined);
  const isCurrent = ({ at, workflow }: Erasure): boolean =>
    workflow === wipe?.workflow ? uses.length === 0 : [...uses, wipe?.requestedAt ?? ''].every((time) => at >= time);
  const current = erasures.filter((erasure) => erasure.error || isCurrent(erasure));
  const recorded = new Set(current.map(diskKey));
  const untried = (inventory?.disks ?? [])
    .filter((disk) => !recorded.has(diskKey(disk)) && disk.size > 0)
    .map(({ device, serial, wwn, removable }): DiskState => {
      return { device, serial, wwn, result: 'not-erased', error: removable ? 'it is removable' : undefined };
    });
  const tried = current.map((erasure): DiskState => ({ ...erasure, result: erasureResult(erasure) }));
  return [...tried, ...untried].sort((a, b) => `${a.device}`.localeCompare(`${b.device}`));
}
