import { isDeepStrictEqual } from 'node:util';
import type { HardwareRow, StoredStatus } from '../../hardware/kind.ts';
import { afterMove, type Move } from '../../hardware/moves.ts';
import type { Role } from '../../schema/access.ts';
import { type OwnerChanges, phaseOf } from '../../schema/lifecycle.ts';
import type { Labels } from '../../schema/record.ts';

// Whose a change to a machine is. While a machine is in use, what an operator changes is its owner's, and a release
// ends it. What an admin changes, and all that changes at other times, is the site's and stays. No I/O.

export interface Change {
  /** The labels that it sets or removes. */
  labels: string[];
  /** Whether the labels come from the site, as those of a sheet do, whoever brings them. */
  labelsAreSites?: boolean;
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
    setsPassword: is !== undefined && (hasNewPassword || !isDeepStrictEqual(was, is)),
    redirectsBmc: was !== undefined && !isDeepStrictEqual(from, to),
  };
}

/** Without empty parts, and undefined if nothing is left. */
export function compact({ labels, bmcPassword, bmcUsers }: OwnerChanges): OwnerChanges | undefined {
  const rest = {
    ...(labels?.length && { labels }),
    ...(bmcPassword && { bmcPassword }),
    ...(bmcUsers?.length && { bmcUsers }),
  };
  return Object.keys(rest).length > 0 ? rest : undefined;
}

/** A machine whose disks are done, and that is quarantined only because of its BMC, has its wipe looked at again. */
export function resumedWipe({ wipe }: StoredStatus): Pick<StoredStatus, 'wipe'> {
  const waitsForBmc = wipe?.state === 'failed' && wipe.result;
  return waitsForBmc ? { wipe: { ...wipe, state: 'due', message: undefined, finishedAt: undefined } } : {};
}

/** The fields of the status that remember a change by someone in this role. */
export function remember(
  { labels, status }: HardwareRow,
  change: Change,
  role: Role,
): Pick<StoredStatus, 'ownerChanges' | 'wipe'> {
  const { labels: known = [], bmcPassword, bmcUsers } = status.ownerChanges ?? {};
  const isOwner = role !== 'admin' && phaseOf(status) === 'in-use';
  const touchesBmc = change.setsPassword || change.redirectsBmc;
  const fresh = change.labels.filter((key) => !known.some((each) => each.key === key));
  const ownerChanges = compact({
    labels:
      isOwner && !change.labelsAreSites
        ? [...known, ...fresh.map((key) => ({ key, before: labelOf(labels, key) }))]
        : known.filter(({ key }) => !change.labels.includes(key)),
    bmcPassword: (isOwner && touchesBmc) || (bmcPassword && !(role === 'admin' && change.setsPassword)),
    bmcUsers,
  });
  return { ownerChanges, ...(touchesBmc && resumedWipe(status)) };
}

/** The move of someone in this role, with what a release must know of it. */
export function withOwnerChanges(row: HardwareRow, move: Move, { role }: { role: Role }): Move {
  const after = afterMove(row, { ...move, secrets: undefined });
  const change = changeBetween(row, after, move.secrets?.bmcPassword !== undefined);
  return { ...move, status: { ...remember(row, change, role), ...move.status } };
}

/** The machine's labels as they were before its owner changed them. */
export function siteLabels({ labels, status }: HardwareRow): Labels {
  const changed = new Map(status.ownerChanges?.labels?.map(({ key, before }) => [key, before]));
  const entries = [...Object.entries(labels).filter(([key]) => !changed.has(key)), ...changed];
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}
