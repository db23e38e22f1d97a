import { isDeepStrictEqual } from 'node:util';
import type { HardwareSpec } from '../../../contract/schema/hardware.ts';
import { type OwnerChanges, phaseOf } from '../../../contract/schema/lifecycle.ts';
import { OWNERS_FIELDS, valueAt, withValueAt } from '../../../contract/schema/private-fields.ts';
import type { Labels } from '../../../contract/schema/record.ts';
import { isHandover } from '../../../contract/schema/wipes.ts';
import type { Scope } from '../../../platform/db/database.ts';
import { afterTransition, type HardwareRow, type StoredStatus, type Transition } from '../../hardware/index.ts';

// Tells an owner's changes from the site's. What an operator changes while a machine is in use is the owner's, and a
// release undoes it. An admin's changes, and all changes at other times, are the site's and stay. No I/O.

const fieldOf = (spec: unknown, field: string): unknown => valueAt(spec, field.split('.'));

interface Change {
  /** The labels that it sets or removes. */
  labels: string[];
  /** Those of OWNERS_FIELDS that it changes. */
  fields: string[];
  /** Whether the labels and fields are the site's, whoever applies them, as with a spreadsheet. */
  isFromSite?: boolean;
  setsPassword: boolean;
  /** Whether it changes where the password is sent, or as whom. */
  redirectsBmc: boolean;
}

const labelOf = (labels: Labels, key: string): string | undefined =>
  Object.hasOwn(labels, key) ? labels[key] : undefined;

export function changeBetween(before: HardwareRow, after: HardwareRow, hasNewPassword: boolean): Change {
  const { password: was, ...from } = before.spec.bmc ?? {};
  const { password: is, ...to } = after.spec.bmc ?? {};
  return {
    labels: Object.keys({ ...before.labels, ...after.labels }).filter(
      (key) => labelOf(before.labels, key) !== labelOf(after.labels, key),
    ),
    fields: OWNERS_FIELDS.filter(
      (field) => !isDeepStrictEqual(fieldOf(before.spec, field), fieldOf(after.spec, field)),
    ),
    setsPassword: is !== undefined && (hasNewPassword || !isDeepStrictEqual(was, is)),
    redirectsBmc: was !== undefined && !isDeepStrictEqual(from, to),
  };
}

/** Without empty parts, and undefined if nothing is left. */
export function compact(changes: OwnerChanges): OwnerChanges | undefined {
  const { labels, fields, passwordSetBy, bmcPassword, bmcUsers } = changes;
  const rest = {
    ...(labels?.length && { labels }),
    ...(fields?.length && { fields }),
    ...(passwordSetBy && { passwordSetBy }),
    ...(bmcPassword && { bmcPassword }),
    ...(bmcUsers?.length && { bmcUsers }),
  };
  return Object.keys(rest).length > 0 ? rest : undefined;
}

/** Resumes the wipe of a machine whose disks are erased, and that is quarantined only because of its BMC. */
export function resumedWipe({ wipe }: StoredStatus): Pick<StoredStatus, 'wipe'> {
  const waitsForBmc = wipe?.state === 'failed' && wipe.result;
  return waitsForBmc ? { wipe: { ...wipe, state: 'due', message: undefined, finishedAt: undefined } } : {};
}

/** The fields of the status that remember a change. */
export function remember(
  { labels, spec, status }: HardwareRow,
  change: Change,
  { actor, role }: Scope,
): Pick<StoredStatus, 'ownerChanges' | 'wipe'> {
  const { labels: known = [], fields = [], passwordSetBy, bmcPassword, bmcUsers } = status.ownerChanges ?? {};
  const phase = phaseOf(status);
  const isOwner = role !== 'admin' && phase === 'in-use';
  const isFromOwner = isOwner && !change.isFromSite;
  // A full erase takes hours, and the last owner's token works all that time.
  const isLastOwner = role !== 'admin' && phase === 'wiping' && status.wipe && isHandover(status.wipe);
  const setter = role !== 'admin' && status.standing === 'accepted' && !isOwner ? actor : undefined;
  const touchesBmc = change.setsPassword || change.redirectsBmc;
  const freshLabels = change.labels.filter((key) => !known.some((each) => each.key === key));
  const freshFields = change.fields.filter((field) => !fields.some((each) => each.field === field));
  const ownerChanges = compact({
    labels: isFromOwner
      ? [...known, ...freshLabels.map((key) => ({ key, before: labelOf(labels, key) }))]
      : known.filter(({ key }) => !change.labels.includes(key)),
    fields: isFromOwner
      ? [...fields, ...freshFields.map((field) => ({ field, before: fieldOf(spec, field) }))]
      : fields.filter(({ field }) => !change.fields.includes(field)),
    passwordSetBy: change.setsPassword ? setter : passwordSetBy,
    bmcPassword:
      ((isOwner || isLastOwner) && touchesBmc) || (bmcPassword && !(role === 'admin' && change.setsPassword)),
    bmcUsers,
  });
  return { ownerChanges, ...(touchesBmc && resumedWipe(status)) };
}

/** The transition, with the record of its changes that a release needs. */
export function withOwnerChanges(row: HardwareRow, transition: Transition, by: Scope): Transition {
  if (by.actor === undefined) return transition;
  const after = afterTransition(row, { ...transition, secrets: undefined });
  const change = changeBetween(row, after, transition.secrets?.bmcPassword !== undefined);
  return { ...transition, status: { ...remember(row, change, by), ...transition.status } };
}

/** The machine's labels as they were before its owner changed them. */
export function siteLabels({ labels, status }: HardwareRow): Labels {
  const changed = new Map(status.ownerChanges?.labels?.map(({ key, before }) => [key, before]));
  const entries = [...Object.entries(labels).filter(([key]) => !changed.has(key)), ...changed];
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}

/** This spec with the fields that its owner changed as they were before. */
export function withSiteFields(spec: HardwareSpec, { ownerChanges }: StoredStatus): HardwareSpec {
  const restored = (ownerChanges?.fields ?? [])
    .filter(({ field, before }) => !isDeepStrictEqual(fieldOf(spec, field), before))
    .reduce((rest, { field, before }) => withValueAt(rest, field.split('.'), before), spec);
  const hasNetboot = Object.values(restored.netboot ?? {}).some((value) => value !== undefined);
  return hasNetboot || restored.netboot === spec.netboot ? restored : { ...restored, netboot: undefined };
}
