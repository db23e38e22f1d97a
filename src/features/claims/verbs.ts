import type { Member } from '../../contract/schema/claim.ts';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import type { Confirmation, Departure } from '../../contract/schema/fleet.ts';
import { wipeWords } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import { requireRow } from '../../platform/records/store.ts';
import { storeSpec } from '../../platform/records/write.ts';
import { hardwareKind, releaseFromClaim } from '../hardware/index.ts';
import { checkWork, confirmWorkflows, jobsAtRisk, lostSecrets, requireConsent, unmasked } from '../jobs/index.ts';
import type { Planning } from '../workflows/index.ts';
import { advanceClaim } from './advance.ts';
import { type ClaimRow, claimTable, observeClaim } from './status.ts';
import { howNewMembersDiffer } from './work.ts';

// Each verb is given a locked claim.

const namesOf = (members: Member[]): string => members.map(({ hardware }) => hardware).join(', ');

export function requireConfirmation(
  what: string,
  leaving: Member[],
  { confirm, quick }: Omit<Departure, 'hardware'>,
): void {
  if (confirm || leaving.length === 0) return;
  const message = `${what} ${quick ? 'wipes' : 'erases'} all disks of ${namesOf(leaving)} (${wipeWords(quick)}), and cannot be undone`;
  throw refusal('confirmation_required', [{ message, hint: 'To confirm, pass --yes, or confirm=true to the API' }]);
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

async function dismiss(
  tx: Transaction,
  claim: ClaimRow,
  leaving: Member[],
  type: string,
  quick?: boolean,
): Promise<string[]> {
  const ids = leaving.map(({ hardwareId }) => hardwareId);
  await releaseFromClaim(tx, claim, ids, { quick });
  await addEvent(tx, claimTable, claim, type, `${type} ${namesOf(leaving)} (${wipeWords(quick)})`);
  if (claim.status.placementGroup) tx.notify('PlacementGroup', claim.status.placementGroup.id);
  return ids;
}

export async function removeMembers(
  tx: Transaction,
  planning: Planning,
  claim: ClaimRow,
  request: Departure,
): Promise<void> {
  const leaving = await namedMembers(tx, claim, request.hardware);
  const count = claim.spec.count - leaving.length;
  if (count < 1)
    throw new IngotError('conflict', `that would leave no member. To end it, run: ingot claim delete ${claim.name}`);
  requireConfirmation(`shrinking ${claim.name}`, leaving, request);
  await dismiss(tx, claim, leaving, 'removed', request.quick);
  await advanceClaim(tx, planning, await storeSpec(tx, claimTable, claim, { count }));
}

export async function replaceMembers(
  tx: Transaction,
  planning: Planning,
  claim: ClaimRow,
  request: Departure,
): Promise<void> {
  const leaving = await namedMembers(tx, claim, request.hardware);
  const news = request.confirm ? undefined : await howNewMembersDiffer(tx, planning, claim);
  requireConfirmation(`replacing members of ${claim.name}${news ? ` (${news})` : ''}`, leaving, request);
  const ids = await dismiss(tx, claim, leaving, 'replaced', request.quick);
  await advanceClaim(tx, planning, claim, {
    change: (status) => ({ ...status, replaced: [...(status.replaced ?? []), ...ids] }),
  });
}

export async function retryClaim(tx: Transaction, planning: Planning, claim: ClaimRow): Promise<void> {
  await addEvent(tx, claimTable, claim, 'retried', 'retried');
  await advanceClaim(tx, planning, claim, {
    change(status) {
      if (!status.replaced && status.members.every(({ state }) => state !== 'failed'))
        throw new IngotError('conflict', `no member of ${claim.name} has failed`);
      const members = status.members.map(
        (member): Member => (member.state === 'failed' ? { ...member, state: 'waiting', message: undefined } : member),
      );
      return { ...status, members, replaced: undefined };
    },
  });
}

/** Only for the members that wait now, because nobody has seen the machines that it will take later. */
export async function confirmClaim(
  tx: Transaction,
  planning: Planning,
  claim: ClaimRow,
  request: Confirmation,
): Promise<void> {
  const { members: all } = await observeClaim(tx, claim);
  // A workflow that has yet to ask the BMC does not wait yet, but will.
  const unfinished = all.filter(({ state }) => state === 'waiting' || state === 'running');
  const running = new Set(await jobsAtRisk(tx, planning, unfinished));
  const waiting = unfinished.filter((member) => member.awaitsConfirmation || running.has(member.hardware));
  if (waiting.length === 0) throw new IngotError('conflict', `no member of ${claim.name} waits for confirmation`);
  requireConsent(
    claim.name,
    waiting.map(({ hardware }) => hardware),
    request.confirm,
  );
  await confirmWorkflows(tx, waiting);
  await addEvent(
    tx,
    claimTable,
    claim,
    'confirmed',
    `${tx.scope.actor ?? 'an operator'} confirmed it for ${namesOf(waiting)}`,
  );
  const ids = new Set(waiting.map(({ hardwareId }) => hardwareId));
  const confirmed = (member: Member): Member =>
    member.state === 'waiting' && ids.has(member.hardwareId)
      ? { ...member, confirmed: true, awaitsConfirmation: undefined, message: undefined }
      : member;
  await advanceClaim(tx, planning, claim, {
    change: (status) => ({ ...status, members: status.members.map(confirmed) }),
  });
}

export async function setClaimPaused(
  tx: Transaction,
  planning: Planning,
  claim: ClaimRow,
  paused: boolean,
): Promise<void> {
  const lost = paused ? [] : lostSecrets(claim.spec.params, claim);
  if (lost.length > 0) throw refusal('conflict', lost);
  const { template, templateRevision } = claim.spec;
  if (!paused && template && (await observeClaim(tx, claim)).state !== 'ready')
    await checkWork(tx, { template, templateRevision, params: unmasked(claim.spec.params, claim) }, {});
  const type = paused ? 'paused' : 'resumed';
  if (paused !== Boolean(claim.spec.paused)) await addEvent(tx, claimTable, claim, type, type);
  await advanceClaim(tx, planning, await storeSpec(tx, claimTable, claim, { paused: paused || undefined }));
}
