import type { Member } from '../../contract/schema/claim.ts';
import { mapById } from '../../contract/schema/collections.ts';
import type { IngotError } from '../../contract/schema/errors.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { findReferred } from '../../platform/records/store.ts';
import { storeStatus } from '../../platform/records/write.ts';
import { lockHardware, problemWith } from '../hardware/index.ts';
import {
  fetchesOf,
  hardwareIdsOf,
  isInstalledByJob,
  type JobOwner,
  MAX_STARTS,
  mayStart,
  startJob,
  unmasked,
} from '../jobs/index.ts';
import type { Planning } from '../workflows/index.ts';
import { bind } from './bind.ts';
import { type ClaimRow, claimTable, observeClaim, type StoredClaim, summarized } from './status.ts';
import { dropUnneededCopies } from './work.ts';

type Refused = (error: IngotError) => void;

/** Why the members cannot start yet, if a claim that their template refers to is incomplete. */
async function incompleteReference(tx: Transaction, { spec }: ClaimRow): Promise<string | undefined> {
  for (const reference of Object.values(spec.claims ?? {})) {
    const other = await findReferred(tx, claimTable, reference);
    if (!other) return `there is no claim "${reference}" yet`;
    if (other.status.expiredAt) return `the claim ${other.name} has expired`;
    if ((await observeClaim(tx, other)).state === 'pending') return `the claim ${other.name} lacks machines`;
  }
  return undefined;
}

async function startMembers(
  tx: Transaction,
  planning: Planning,
  claim: ClaimRow,
  refused?: Refused,
): Promise<StoredClaim> {
  const { id, name, spec, status } = claim;
  const { template, templateRevision } = spec;
  const waiting = status.members.filter(mayStart);
  const due = waiting.slice(0, MAX_STARTS);
  if (!template || due.length === 0 || (await fetchesOf(tx, [id]))(id).isFetching) return status;
  const obstacle = await incompleteReference(tx, claim);
  if (obstacle) return { ...status, obstacle };

  const machines = mapById(await lockHardware(tx, hardwareIdsOf(due)));
  const started = new Map<Member, Member>();
  const owner: JobOwner = {
    noun: 'claim',
    id,
    name,
    startedBy: status.startedBy,
    directDownload: spec.directDownload,
    waiting: async () => hardwareIdsOf(waiting.filter((member) => mayStart(started.get(member) ?? member))),
  };
  for (const member of due) {
    const machine = machines.get(member.hardwareId);
    if (!machine) continue;
    const { installed, adoptedAt } = machine.status;
    const work = {
      template,
      templateRevision,
      params: unmasked(spec.params, claim),
      // A claim must not erase an OS that someone else has installed.
      reinstall: isInstalledByJob(machine, member) || (member.confirmed && !installed && !adoptedAt) || undefined,
    };
    // A confirmation is valid for one try.
    const job: Member = { ...member, confirmed: undefined };
    const problem = problemWith(machine, 'install-member');
    started.set(
      member,
      problem
        ? { ...job, state: 'failed', message: problem.message }
        : await startJob(tx, planning, owner, job, work, refused),
    );
  }
  return { ...status, obstacle: undefined, members: status.members.map((member) => started.get(member) ?? member) };
}

/** Takes a locked claim's machines, and then starts their workflows. `from` is the status after a verb's change. */
export async function advanceClaim(
  tx: Transaction,
  planning: Planning,
  row: ClaimRow,
  from?: StoredClaim,
  refused?: Refused,
): Promise<StoredClaim> {
  let claim = row;
  const store = async (next: StoredClaim): Promise<void> => {
    // Only a member's start makes a copy.
    const mayHaveCopies = next.members.length > 0;
    if (mayHaveCopies) await dropUnneededCopies(tx, row.id, next.members);
    const status = summarized(claim, next, mayHaveCopies ? (await fetchesOf(tx, [row.id]))(row.id).notice : '');
    await storeStatus(tx, claimTable, claim, status);
    claim = { ...claim, status };
  };
  const status = from ?? (await observeClaim(tx, row));
  const { count } = row.spec;
  const isStopped = row.spec.paused || status.expiredAt !== undefined;
  await dropUnneededCopies(tx, row.id, status.members);
  // Templates read the members from the stored status.
  await store(!isStopped && !status.spent && status.members.length < count ? await bind(tx, claim, status) : status);
  if (!isStopped && claim.status.state !== 'pending') await store(await startMembers(tx, planning, claim, refused));
  return claim.status;
}
