import { randomBytes } from 'node:crypto';
import { idsOf } from '../../contract/schema/collections.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { fixedDisks } from '../../contract/schema/inventory.ts';
import { phaseOf, type Wipe } from '../../contract/schema/lifecycle.ts';
import { disksNotAmong, isHandover, wipePromise } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { blockerOf } from './availability.ts';
import {
  type Decisions,
  findHardware,
  type HardwareRow,
  lockHardware,
  readHardware,
  type StoredStatus,
} from './store.ts';
import { patchStatus, storeTransitions, type Transition } from './transitions.ts';

// How machines leave the pool and come back. Each function runs inside its caller's transaction.

export interface Owner {
  id: string;
  name: string;
}

/** `power: off` lapses when a machine is put to use, or it would switch the new OS off. */
export function withoutPowerOff({ spec }: HardwareRow): Transition['spec'] {
  return spec.power === 'off' ? { power: undefined } : undefined;
}

/**
 * Gives all the machines to the claim, or throws a conflict. With `again`, for a claim that was imported, it also takes
 * those that were exported as its members.
 */
export async function addToClaim(
  tx: Transaction,
  ids: string[],
  claim: Owner,
  { again = false } = {},
): Promise<HardwareRow[]> {
  const rows = await lockHardware(tx, ids);
  const isFree = (row: HardwareRow): boolean =>
    !blockerOf(row, 'claim') || (again && row.status.takenBy === `claim ${claim.name}`);
  const taken = rows.find((row) => !isFree(row));
  if (taken || rows.length < ids.length)
    throw new IngotError('conflict', `${taken?.name ?? 'a machine'} is not available`);
  const transition: Transition = {
    type: 'claimed',
    message: `claimed by ${claim.name}`,
    status: { claim: { id: claim.id, name: claim.name }, takenBy: undefined },
  };
  return storeTransitions(
    tx,
    rows.map((row) => [row, { ...transition, spec: withoutPowerOff(row) }]),
  );
}

/**
 * Takes the claim's machines from it, or those of them in `ids`, and has them wiped; the reconciler first cancels what
 * they are doing. A protected machine stays in use, unwiped.
 */
export async function releaseFromClaim(
  tx: Transaction,
  claim: Owner,
  ids?: string[],
  { quick }: { quick?: boolean } = {},
): Promise<HardwareRow[]> {
  const members = await findHardware(tx, { claimIds: [claim.id], ids }, { lock: true });
  // Again, with the inventories, which name the disks that each wipe must account for.
  const rows = await readHardware(tx, idsOf(members));
  const transition = (row: HardwareRow): Transition => ({
    type: 'released',
    message: `released by ${claim.name}, ${row.spec.protected ? 'and left as it is, because it is protected' : `to be wiped ${wipePromise(row, quick)}`}`,
    status: row.spec.protected
      ? { claim: undefined, takenBy: `claim ${claim.name}` }
      : { ...dueForWipe(row, 'release', { quick }), standing: 'accepted' },
  });
  return storeTransitions(
    tx,
    rows.map((row) => [row, transition(row)]),
  );
}

/** Any workflow ends a machine's being available. The caller has locked them. */
export async function takeFromPool(tx: Transaction, rows: HardwareRow[], workflow: string): Promise<void> {
  const isAvailable = ({ status }: HardwareRow): boolean => phaseOf(status) === 'available';
  const transition = (row: HardwareRow): Transition => ({
    spec: withoutPowerOff(row),
    ...(isAvailable(row)
      ? { type: 'taken', message: `taken by the workflow ${workflow}`, status: { takenBy: `workflow ${workflow}` } }
      : { type: 'power-preference', message: `no longer kept off, because of the workflow ${workflow}` }),
  });
  await storeTransitions(
    tx,
    rows.filter((row) => isAvailable(row) || withoutPowerOff(row)).map((row) => [row, transition(row)]),
  );
  for (const { id, status } of rows)
    if (status.wipe?.state === 'done' && !status.usedSince)
      await patchStatus(tx, id, { usedSince: new Date().toISOString() });
}

/** The disks that a wipe must account for. A wipe that failed may know of some that the inventory has lost since. */
function expectedDisks({ inventory, wipe, erasures = [] }: StoredStatus): Wipe['disks'] {
  const present = inventory ? fixedDisks(inventory).map(({ device, serial, wwn }) => ({ device, serial, wwn })) : [];
  const reported = erasures.filter(({ error }) => error);
  const earlier = wipe?.state === 'done' ? [] : disksNotAmong(disksNotAmong(wipe?.disks ?? [], present), reported);
  return present.length + earlier.length > 0 ? [...present, ...earlier] : undefined;
}

/** The status of a machine that nobody uses any more and that the reconciler is to wipe, by default in full. */
export function dueForWipe(
  { status }: HardwareRow,
  reason: Wipe['reason'],
  { quick, bmcUser }: Pick<Wipe, 'bmcUser' | 'quick'> = {},
): Partial<Decisions> {
  const unfinished = status.wipe?.state === 'done' ? undefined : status.wipe;
  return {
    claim: undefined,
    takenBy: undefined,
    adoptedAt: undefined,
    unwiped: undefined,
    wipe: {
      id: randomBytes(4).toString('hex'),
      reason,
      quick: quick ?? false,
      handover: phaseOf(status) === 'in-use' || (unfinished && isHandover(unfinished)) || undefined,
      bmcUser,
      disks: expectedDisks(status),
      state: 'due',
      requestedAt: new Date().toISOString(),
    },
  };
}
