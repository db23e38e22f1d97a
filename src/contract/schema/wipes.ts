import { type ErasureResult, erasureResult } from '../protocol/erasure.ts';
import type { HardwareStatus } from './hardware.ts';
import { fixedDisks } from './inventory.ts';
import type { Lifecycle, Wipe } from './lifecycle.ts';
import type { Labels } from './record.ts';

// What a machine's record says about the data on its disks, and the words for that. The server, the CLI and the
// console all use these, so that they agree.

type Status = Pick<
  HardwareStatus,
  'wipe' | 'erasures' | 'inventory' | 'installed' | 'adoptedAt' | 'unwiped' | 'usedSince'
>;
type Erasure = NonNullable<Status['erasures']>[number];
type Identity = Pick<Erasure, 'device' | 'serial' | 'wwn'>;

export type WipeResult = NonNullable<Wipe['result']>;

/** Device paths may change between two boots, so they are used only for a disk with no serial and no WWN. */
export const diskKey = ({ serial, wwn, device }: Identity): string => serial || wwn || device;

/** How prompts and events describe a wipe that has not run yet. */
export const wipeWords = (quick: boolean | undefined): string =>
  quick ? 'quick wipe: the data stays readable' : 'full erase';

/** Whether a wipe ends an owner's use. Version 0.1.0 stored no `handover`, only the reason. */
export const isHandover = ({ handover, reason }: Wipe): boolean => Boolean(handover) || reason === 'release';

/** A wipe from a backup or an export. An unfinished one is not resumed, because the machine may be in use by now. */
export function abandonedWipe(wipe: Wipe | undefined, message: string): Wipe | undefined {
  if (!wipe || wipe.state === 'done') return wipe;
  return {
    ...wipe,
    state: 'failed',
    result: undefined,
    message: wipe.state === 'due' || wipe.result ? message : wipe.message,
  };
}

/** The records that the machine's last wipe made. */
export const erasuresOfWipe = ({ wipe, erasures = [] }: Status): Erasure[] =>
  erasures.filter(({ workflow }) => workflow === wipe?.workflow).sort((a, b) => a.device.localeCompare(b.device));

/** The error in the record of a disk that was in the inventory and is gone. */
export const DISK_MISSING_ERROR = 'the agent did not see it';

/** A RAID controller may give several disks one serial, so a serial matches only once. A WWN may match many paths. */
export function disksNotAmong<Disk extends Identity>(disks: Disk[], others: Identity[]): Disk[] {
  const left = [...others];
  return disks.filter((disk) => {
    if (disk.wwn && others.some(({ wwn }) => wwn === disk.wwn)) return false;
    const at = left.findIndex((other) => diskKey(other) === diskKey(disk) && !(other.wwn && disk.wwn));
    return at < 0 || left.splice(at, 1).length === 0;
  });
}

/** The fixed disks of the inventory for which the last wipe made no record. */
export function unrecordedDisks(status: Status): Identity[] {
  return disksNotAmong(status.inventory ? fixedDisks(status.inventory) : [], erasuresOfWipe(status));
}

/** What the last wipe did according to the erasure records, whatever its template was asked to do. */
export function wipeResultOf(status: Status): WipeResult {
  const results = erasuresOfWipe(status).map(erasureResult);
  if (results.length === 0 || results.includes('failed') || unrecordedDisks(status).length > 0) return 'partial';
  return results.includes('cleared') ? 'quick' : 'full';
}

/** How the machine's last wipe ended. Undefined if it has had none, or that one is unfinished or has failed. */
export function lastWipeOf(status: Status): WipeResult | undefined {
  const { wipe } = status;
  if (wipe?.state !== 'done') return undefined;
  // Earlier versions stored no result, and a later workflow may have replaced the disks' records.
  return wipe.result ?? (erasuresOfWipe(status).length > 0 ? wipeResultOf(status) : 'quick');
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
  if (result !== 'full') return WIPE_RESULT_WORDS[result];
  const removable = (status.inventory?.disks ?? []).filter((disk) => disk.removable && disk.size > 0);
  return disksNotAmong(removable, erasuresOfWipe(status)).length > 0 ? 'removable disk not erased' : undefined;
}

/** What a release does to the labels that the machine's owner has changed. Undefined if it does nothing. */
export function labelsUndone({ labels, status }: { labels: Labels; status: Lifecycle }): string | undefined {
  const changes = (status.ownerChanges?.labels ?? []).flatMap(({ key, before }) => {
    if (before === undefined) return Object.hasOwn(labels, key) ? `${key}=${labels[key]} goes` : [];
    return before === labels[key] ? [] : `${key} is ${before} again`;
  });
  return changes.length > 0 ? `of the labels that operators changed during its use, ${changes.join(', ')}` : undefined;
}

/** What a release does to the fields of the spec that the machine's owner has changed. */
export function fieldsUndone({ ownerChanges }: Lifecycle): string | undefined {
  const fields = (ownerChanges?.fields ?? []).map(({ field }) => `spec.${field}`);
  return fields.length > 0 ? `its owner's changes to ${fields.join(', ')} are undone` : undefined;
}

/** Describes a coming wipe: its method, and what else the machine's owner will lose. */
export function describeWipe(machine: { labels: Labels; status: Lifecycle }, quick: boolean | undefined): string {
  const password = machine.status.ownerChanges?.bmcPassword && 'its BMC gets a new random password';
  return [`(${wipeWords(quick)})`, labelsUndone(machine), fieldsUndone(machine.status), password]
    .filter(Boolean)
    .join('; ');
}

/** Whether the machine has been wiped since this workflow ended. Nothing from before a wipe runs again. */
export function isWipedSince({ wipe }: Lifecycle, workflow: { finishedAt?: string; clearedAt?: string }): boolean {
  const wipedAt = wipe?.state === 'done' ? wipe.finishedAt : undefined;
  return Boolean(workflow.clearedAt || (wipedAt && workflow.finishedAt && workflow.finishedAt <= wipedAt));
}

export interface DiskState extends Partial<Erasure> {
  result: ErasureResult | 'not-erased';
}

/** What is known of each disk now. An erase from before the machine's last use does not count. */
export function diskStates(status: Status): DiskState[] {
  const { inventory, installed, adoptedAt, usedSince, wipe, erasures = [] } = status;
  const uses = [installed?.at, adoptedAt, usedSince].filter((time) => time !== undefined);
  // The end of a wipe clears all three, so after it no clocks need to be compared.
  const isCurrent = ({ at, workflow, usedAt }: Erasure): boolean => {
    if (workflow !== wipe?.workflow) return !usedAt && [...uses, wipe?.requestedAt ?? ''].every((time) => at >= time);
    return wipe.state !== 'done' || uses.length === 0;
  };
  const current = erasures.filter((erasure) => erasure.error || isCurrent(erasure));
  const untried = disksNotAmong(inventory?.disks ?? [], current)
    .filter(({ size }) => size > 0)
    .map(({ device, serial, wwn, removable }): DiskState => {
      return { device, serial, wwn, result: 'not-erased', error: removable ? 'it is removable' : undefined };
    });
  const tried = current.map((erasure): DiskState => ({ ...erasure, result: erasureResult(erasure) }));
  return [...tried, ...untried].sort((a, b) => `${a.device}`.localeCompare(`${b.device}`));
}
