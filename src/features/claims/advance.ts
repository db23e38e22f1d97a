import type { Member } from '../../contract/schema/claim.ts';
import type { IngotError } from '../../contract/schema/errors.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { findRow } from '../../platform/records/store.ts';
import { lockHardware } from '../hardware/moves.ts';
import { holdsOwnWork, MAX_STARTS, mayStart, startJob, storeStatus, type Workshop } from '../jobs/jobs.ts';
import { unmasked } from '../jobs/work.ts';
import { bind } from './bind.ts';
import { type ClaimRow, claimTable, observeClaim, type StoredClaim, summarized } from './status.ts';

type OnRefusal = (error: IngotError) => void;

async function awaitedClaim(tx: Transaction, { spec }: ClaimRow): Promise<string | undefined> {
  for (const reference of Object.values(spec.claims ?? {})) {
    const other = await findRow(tx, claimTable, reference);
    if (!other) return `there is no claim "${reference}" yet`;
    if ((await observeClaim(tx, other)).state === 'pending') return `the claim ${other.name} lacks machines`;
  }
  return undefined;
}

async function startMembers(
  tx: Transaction,
  workshop: Workshop,
  claim: ClaimRow,
  onRefusal?: OnRefusal,
): Promise<StoredClaim> {
  const { name, spec, status } = claim;
  const { template, templateRevision } = spec;
  const due = status.members.filter(mayStart).slice(0, MAX_STARTS);
  if (!template || due.length === 0) return status;
  const obstacle = await awaitedClaim(tx, claim);
  if (obstacle) return { ...status, obstacle };

  const machines = await lockHardware(
    tx,
    due.map(({ hardwareId }) => hardwareId),
  );
  const started = new Map<Member, Member>();
  for (const member of due) {
    const machine = machines.find(({ id }) => id === member.hardwareId);
    if (!machine) continue;
    const { installed, adoptedAt } = machine.status;
    const work = {
      template,
      templateRevision,
      params: unmasked(spec.params, claim),
      // An OS that anyone else has put there is not the claim's to erase.
      reinstall: holdsOwnWork(machine, member) || (member.confirmed && !installed && !adoptedAt) || undefined,
    };
    // A confirmation is good for one try.
    const job: Member = { ...member, confirmed: undefined };
    started.set(
      member,
      machine.spec.cordoned
        ? { ...job, state: 'failed', message: `${machine.name} is cordoned` }
        : await startJob(tx, workshop, { noun: 'claim', name, startedBy: status.startedBy }, job, work, onRefusal),
    );
  }
  return { ...status, obstacle: undefined, members: status.members.map((member) => started.get(member) ?? member) };
}

export interface Advance {
  /** What a verb changes in the status first. */
  change?(status: StoredClaim): StoredClaim;
  onRefusal?: OnRefusal;
}

/** Takes a locked claim as far as it can go now: machines first, and workflows once it has them all. */
export async function advanceClaim(
  tx: Transaction,
  workshop: Workshop,
  row: ClaimRow,
  { change = (status) => status, onRefusal }: Advance = {},
): Promise<StoredClaim> {
  let claim = row;
  const store = async (next: StoredClaim): Promise<void> => {
    const status = summarized(claim, next);
    await storeStatus(tx, claimTable, claim, status);
    claim = { ...claim, status };
  };
  const status = change(await observeClaim(tx, row));
  const { paused, count } = row.spec;
  // Templates read the members from the stored status.
  await store(!paused && status.members.length < count ? await bind(tx, claim, status) : status);
  if (!paused && claim.status.state !== 'pending') await store(await startMembers(tx, workshop, claim, onRefusal));
  return claim.status;
}
