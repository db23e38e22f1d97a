import { IngotError, type Problem } from '../../contract/schema/errors.ts';
import { heldProblem, type Phase, phaseOf } from '../../contract/schema/lifecycle.ts';
import { wipePromise } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import type { HardwareRow, StoredStatus } from './kind.ts';
import { dueForWipe, lockHardware, storeTransitions, type Transition } from './moves.ts';
import { learn } from './status.ts';

// How machines leave the pool and come back. Each function runs inside its caller's transaction.

export interface Owner {
  id: string;
  name: string;
}

/** `power: off` lapses when a machine is put to use, or it would switch the new OS off. */
export function withoutPowerOff({ spec }: HardwareRow): Transition['spec'] {
  return spec.power === 'off' ? { power: undefined } : undefined;
}

const SWITCHING_OFF = 'select hardware_id from power_requests where holds';

/** A condition on the hardware table: the machines that a claim may take. A power-off that is under way ends first. */
export const CLAIMABLE = `phase = 'available' and spec->>'cordoned' is null and spec->>'protected' is null
  and status->'heldAt' is null and id not in (${SWITCHING_OFF})`;

/**
 * Gives all the machines to the claim, or throws a conflict. With `again`, for a claim that was imported, it also takes
 * those that were exported as its members.
 */
export async function own(
  tx: Transaction,
  ids: string[],
  claim: Owner,
  { again = false } = {},
): Promise<HardwareRow[]> {
  const rows = await lockHardware(tx, ids);
  const switching = new Set((await tx.query<{ hardware_id: string }>(SWITCHING_OFF)).map((row) => row.hardware_id));
  const isFree = ({ id, spec, status }: HardwareRow): boolean =>
    (phaseOf(status) === 'available' && !spec.cordoned && !spec.protected && !status.heldAt && !switching.has(id)) ||
    (again && status.takenBy === `claim ${claim.name}`);
  const taken = rows.find((row) => !isFree(row));
  if (taken || rows.length < ids.length)
    throw new IngotError('conflict', `${taken?.name ?? 'a machine'} is not available`);
  const move: Transition = {
    type: 'claimed',
    message: `claimed by ${claim.name}`,
    status: { claim: { id: claim.id, name: claim.name }, takenBy: undefined },
  };
  return storeTransitions(
    tx,
    rows.map((row) => [row, { ...move, spec: withoutPowerOff(row) }]),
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
  const members = await tx.query<{ id: string }>(
    'select id from hardware where claim_id = $1 and ($2::uuid[] is null or id = any($2))',
    [claim.id, ids],
  );
  const rows = await lockHardware(
    tx,
    members.map(({ id }) => id),
  );
  const move = (row: HardwareRow): Transition => ({
    type: 'released',
    message: `released by ${claim.name}, ${row.spec.protected ? 'and left as it is, because it is protected' : `to be wiped ${wipePromise(row, quick)}`}`,
    status: row.spec.protected
      ? { claim: undefined, takenBy: `claim ${claim.name}` }
      : { ...dueForWipe(row, 'release', { quick }), standing: 'accepted' },
  });
  return storeTransitions(
    tx,
    rows.filter(({ status }) => status.claim?.id === claim.id).map((row) => [row, move(row)]),
  );
}

/** Any workflow ends a machine's being available. The caller has locked them. */
export async function takeFromPool(tx: Transaction, rows: HardwareRow[], workflow: string): Promise<void> {
  const isAvailable = ({ status }: HardwareRow): boolean => phaseOf(status) === 'available';
  const move = (row: HardwareRow): Transition => ({
    spec: withoutPowerOff(row),
    ...(isAvailable(row)
      ? { type: 'taken', message: `taken by the workflow ${workflow}`, status: { takenBy: `workflow ${workflow}` } }
      : { type: 'power-preference', message: `no longer kept off, because of the workflow ${workflow}` }),
  });
  await storeTransitions(
    tx,
    rows.filter((row) => isAvailable(row) || withoutPowerOff(row)).map((row) => [row, move(row)]),
  );
  for (const { id, status } of rows)
    if (status.wipe?.state === 'done' && !status.usedSince)
      await learn(tx, id, { usedSince: new Date().toISOString() });
}

const NEXT_STEP: Partial<Record<Phase, string>> = {
  discovered: 'register',
  rejected: 'register',
  retired: 'register',
  quarantined: 'wipe',
};

/** Why a machine in this phase cannot take the workflow of this name. */
export function phaseObjection(name: string, status: StoredStatus, workflow: string): Problem | undefined {
  if (status.heldAt) return heldProblem(name);
  const phase = phaseOf(status);
  if (phase === 'wiping') {
    // The reconciler names its workflow, creates it and notes its id in one transaction.
    if (status.wipe?.workflow === workflow && !status.wipe.workflowId) return undefined;
    return { message: `${name} is being wiped`, hint: 'Wait until it is available' };
  }
  const verb = NEXT_STEP[phase];
  return verb ? { message: `${name} is ${phase}`, hint: `First run: ingot hardware ${verb} ${name}` } : undefined;
}
