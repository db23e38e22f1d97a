import type { Member } from '../../contract/schema/claim.ts';
import { IngotError, needsConfirmation } from '../../contract/schema/errors.ts';
import type { Confirmation, Departure } from '../../contract/schema/fleet.ts';
import { projectOf } from '../../contract/schema/project-names.ts';
import { refuseQuickWipe } from '../../contract/schema/project-use.ts';
import type { Deletion } from '../../contract/schema/record.ts';
import { wipeWords } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import { requireRow } from '../../platform/records/store.ts';
import type { Verb } from '../../platform/records/verb-route.ts';
import { storeSpec } from '../../platform/records/write.ts';
import { hardwareKind, releaseFromClaim } from '../hardware/index.ts';
import {
  checkWork,
  confirmWorkflows,
  hardwareIdsOf,
  hardwareNamesOf,
  jobsAtRisk,
  requirePowerConfirmation,
  requireSecrets,
  retryIfFailed,
  unmasked,
} from '../jobs/index.ts';
import type { Planning } from '../workflows/index.ts';
import { advanceClaim } from './advance.ts';
import { type ClaimRow, claimTable, observeClaim } from './status.ts';
import { dropCopiesForRetry, howNewMembersDiffer } from './work.ts';

// Each verb is given a locked claim.

type ClaimVerb<Body = unknown> = Verb<Planning, ClaimRow, Body>;

const namesOf = (members: Member[]): string => hardwareNamesOf(members).join(', ');

export function requireConfirmation(
  claim: ClaimRow,
  what: string,
  leaving: Member[],
  { confirm, quick }: Deletion,
): void {
  // Nobody is asked to confirm what would then be refused.
  refuseQuickWipe(`each member of ${claim.name}`, projectOf(claim.name), quick);
  if (confirm || leaving.length === 0) return;
  const message = `${what} ${quick ? 'wipes' : 'erases'} all disks of ${namesOf(leaving)} (${wipeWords(quick)}), and cannot be undone`;
  throw needsConfirmation(message);
}

async function namedMembers(tx: Transaction, claim: ClaimRow, references: string[]): Promise<Member[]> {
  const { members } = await observeClaim(tx, claim);
  const named = new Set<Member>();
  for (const reference of references) {
    const { id, name } = await requireRow(tx, hardwareKind, reference);
    const member = members.find(({ hardwareId }) => hardwareId === id);
    if (!member)
      throw new IngotError('conflict', `${name} is not a member. See the members with: ingot claim get ${claim.name}`);
    named.add(member);
  }
  return [...named];
}

async function release(
  tx: Transaction,
  claim: ClaimRow,
  leaving: Member[],
  event: string,
  quick?: boolean,
): Promise<void> {
  await releaseFromClaim(tx, claim, hardwareIdsOf(leaving), quick);
  await addEvent(tx, claimTable, claim, event, `${event} ${namesOf(leaving)} (${wipeWords(quick)})`);
  if (claim.status.placementGroup) tx.notify('PlacementGroup', claim.status.placementGroup.id);
}

export const removeMembers: ClaimVerb<Departure> = async (tx, planning, claim, request) => {
  const leaving = await namedMembers(tx, claim, request.hardware);
  const count = claim.spec.count - leaving.length;
  if (count < 1)
    throw new IngotError('conflict', `that would leave no member. To end it, run: ingot claim delete ${claim.name}`);
  requireConfirmation(claim, `shrinking ${claim.name}`, leaving, request);
  await release(tx, claim, leaving, 'removed', request.quick);
  await advanceClaim(tx, planning, await storeSpec(tx, claimTable, claim, { count }));
};

export const replaceMembers: ClaimVerb<Departure> = async (tx, planning, claim, request) => {
  if (claim.spec.once)
    throw new IngotError('conflict', `${claim.name} takes machines only once. To replace one, remove its spec.once`);
  const leaving = await namedMembers(tx, claim, request.hardware);
  const difference = request.confirm ? undefined : await howNewMembersDiffer(tx, planning, claim);
  requireConfirmation(
    claim,
    `replacing members of ${claim.name}${difference ? ` (${difference})` : ''}`,
    leaving,
    request,
  );
  await release(tx, claim, leaving, 'replaced', request.quick);
  const status = await observeClaim(tx, claim);
  const replaced = [...(status.replaced ?? []), ...hardwareIdsOf(leaving)];
  await advanceClaim(tx, planning, claim, { ...status, replaced });
};

export const retryClaim: ClaimVerb = async (tx, planning, claim) => {
  const status = await observeClaim(tx, claim);
  if (!status.replaced && status.members.every(({ state }) => state !== 'failed'))
    throw new IngotError('conflict', `no member of ${claim.name} has failed`);
  await addEvent(tx, claimTable, claim, 'retried');
  await dropCopiesForRetry(tx, claim.id, status.members);
  const members = status.members.map(retryIfFailed);
  await advanceClaim(tx, planning, claim, { ...status, members, replaced: undefined });
};

/** Confirms only the members that wait now, because nobody has seen the machines that the claim will take later. */
export const confirmClaim: ClaimVerb<Confirmation> = async (tx, planning, claim, request) => {
  const { members: all } = await observeClaim(tx, claim);
  // A workflow that has not asked the BMC yet does not wait now, but it will.
  const unfinished = all.filter(({ state }) => state === 'waiting' || state === 'running');
  const running = new Set(await jobsAtRisk(tx, planning, unfinished));
  const waiting = unfinished.filter((member) => member.awaitsConfirmation || running.has(member.hardware));
  if (waiting.length === 0) throw new IngotError('conflict', `no member of ${claim.name} waits for confirmation`);
  requirePowerConfirmation(claim.name, hardwareNamesOf(waiting), request.confirm);
  await confirmWorkflows(tx, waiting);
  const message = `${tx.scope.actor ?? 'an operator'} confirmed it for ${namesOf(waiting)}`;
  await addEvent(tx, claimTable, claim, 'confirmed', message);
  const ids = new Set(hardwareIdsOf(waiting));
  const confirmed = (member: Member): Member =>
    member.state === 'waiting' && ids.has(member.hardwareId)
      ? { ...member, confirmed: true, awaitsConfirmation: undefined, message: undefined }
      : member;
  const status = await observeClaim(tx, claim);
  await advanceClaim(tx, planning, claim, { ...status, members: status.members.map(confirmed) });
};

export const pauseClaim: ClaimVerb = async (tx, planning, claim) => {
  if (!claim.spec.paused) await addEvent(tx, claimTable, claim, 'paused');
  await advanceClaim(tx, planning, await storeSpec(tx, claimTable, claim, { paused: true }));
};

export const resumeClaim: ClaimVerb = async (tx, planning, claim) => {
  const { template, templateRevision, params, paused } = claim.spec;
  requireSecrets('conflict', params, claim);
  if (template && (await observeClaim(tx, claim)).state !== 'ready')
    await checkWork(tx, { template, templateRevision, params: unmasked(params, claim) }, {});
  if (paused) await addEvent(tx, claimTable, claim, 'resumed');
  await advanceClaim(tx, planning, await storeSpec(tx, claimTable, claim, { paused: undefined }));
};
