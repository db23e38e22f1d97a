import { type Member, providerId } from '../../contract/schema/claim.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import { counted } from '../../contract/schema/fleet.ts';
import { staticAddress } from '../../contract/schema/hardware.ts';
import { scopeOfToken } from '../../platform/access/tokens.ts';
import { type Transaction, withScope } from '../../platform/db/database.ts';
import { unmaskSpec } from '../../platform/records/private.ts';
import { findReferred } from '../../platform/records/store.ts';
import {
  addToClaim,
  type FreeMachine,
  freeMachines,
  lockIfUnchanged,
  notePasswordAccess,
  shortfallOf,
} from '../hardware/index.ts';
import { WARM_TOPIC, warmMachines } from '../power/index.ts';
import { quotaObstacle } from '../projects/index.ts';
import { templateKind } from '../templates/index.ts';
import { namesPeers } from './cluster.ts';
import { groupKind, lockPlacement, membersOf, occupancyOf } from './groups.ts';
import { type Candidate, explainShortage, place } from './placement.ts';
import { searchFor } from './search.ts';
import type { ClaimRow, StoredClaim } from './status.ts';

async function addMembers(
  tx: Transaction,
  claim: ClaimRow,
  members: Member[],
  chosen: FreeMachine[],
): Promise<Member[]> {
  const ids = idsOf(chosen);
  const rank = new Map(ids.map((id, at) => [id, at]));
  const machines = (await addToClaim(tx, ids, claim)).sort((a, b) => (rank.get(a.id) ?? 0) - (rank.get(b.id) ?? 0));
  const asClaimant = withScope(tx, await scopeOfToken(tx, claim.status.startedBy));
  await notePasswordAccess(asClaimant, machines, { runsWork: false });
  const taken = new Set(members.map(({ index }) => index));
  let next = 0;
  return machines.map(({ id, name, spec, status }) => {
    while (taken.has(next)) next++;
    const address = staticAddress(spec) ?? status.address;
    return { index: next++, hardware: name, hardwareId: id, state: 'bound', address, providerId: providerId(id) };
  });
}

/**
 * Among machines that are erased equally well, those that wait in the agent come first. Those that a warm pool is still
 * starting come last: a claim would restart them, and under steady demand the pool would never fill.
 */
export function warmFirst(machines: FreeMachine[], warm: Map<string, boolean>): (FreeMachine & Candidate)[] {
  if (warm.size === 0) return machines;
  const rank = ({ id }: FreeMachine): number => (warm.has(id) ? (warm.get(id) ? 0 : 2) : 1);
  return machines
    .map((machine) => ({ ...machine, isWarm: warm.get(machine.id) }))
    .sort((a, b) => Number(b.isErased) - Number(a.isErased) || rank(a) - rank(b));
}

/** Takes all the machines that the claim lacks, or none and says why. The caller has locked the claim. */
export async function bind(tx: Transaction, claim: ClaimRow, before: StoredClaim): Promise<StoredClaim> {
  const { spec } = claim;
  const missing = spec.count - before.members.length;
  const template = spec.template === undefined ? undefined : await findReferred(tx, templateKind, spec.template);
  if (spec.template !== undefined && !template)
    return { ...before, obstacle: `there is no template "${spec.template}"` };

  await lockPlacement(tx);
  const overQuota = await quotaObstacle(tx, missing);
  if (overQuota) return { ...before, obstacle: overQuota };
  const reference = (before.members.length > 0 && before.placementGroup?.id) || spec.placementGroup;
  const group = reference === undefined ? undefined : await findReferred(tx, groupKind, reference);
  const status = { ...before, placementGroup: group && { id: group.id, name: group.name } };
  if (reference !== undefined && !group)
    return { ...status, obstacle: `there is no placement group "${reference}" yet` };
  const occupancy = occupancyOf(group ? await membersOf(tx, [group.id]) : []);
  const replaced = new Set(before.replaced);
  const excluded = new Set(spec.exclude);
  const templateNeedsAddress = Boolean(template && namesPeers(unmaskSpec(template)));
  const needsAddress = templateNeedsAddress || Boolean(spec.staticAddress);
  const usable = (free: FreeMachine[]): FreeMachine[] =>
    free.filter(({ id, addressed }) => addressed && !replaced.has(id) && !excluded.has(id));

  // Another request may change a chosen machine before it is locked. Then choose again; the locks taken so far are kept.
  for (;;) {
    const warm = await warmMachines(tx);
    const choose = (free: FreeMachine[]): FreeMachine[] | undefined =>
      place(warmFirst(usable(free), warm), missing, group?.spec, occupancy);
    const search = searchFor(missing, choose, group?.spec, occupancy, warm);
    const free = await freeMachines(tx, spec, needsAddress, group?.spec.topologyKey, search);
    const chosen = choose(free);
    if (!chosen) {
      const candidates = usable(free);
      const unaddressed = free.filter(({ addressed }) => !addressed).length;
      const listed = free.filter(({ id, addressed }) => addressed && excluded.has(id)).length;
      const swappedOut = free.length - unaddressed - listed - candidates.length;
      const { matches, isPartial, unmet } = await shortfallOf(tx, spec.selector);
      const known = Math.max(matches, free.length);
      const clauses = [
        isPartial ? known > 0 && `at least ${counted(known, 'matches', 'match')}` : counted(known, 'matches', 'match'),
        counted(free.length, 'is free', 'are free'),
        unaddressed > 0 &&
          `${counted(unaddressed, 'lacks', 'lack')} the static address that the ${templateNeedsAddress ? 'template' : 'claim'} needs`,
        listed > 0 && `${counted(listed, 'is', 'are')} excluded`,
        swappedOut > 0 && `${counted(swappedOut, 'was', 'were')} replaced in this claim`,
        ...(group && !group.spec.policy.startsWith('soft') ? explainShortage(candidates, group.spec, occupancy) : []),
      ];
      return { ...status, obstacle: [clauses.filter(Boolean).join(', '), ...unmet].join('; ') };
    }
    if (!(await lockIfUnchanged(tx, chosen))) continue;
    for (const { id } of chosen) if (warm.has(id)) tx.notify(WARM_TOPIC, id);
    if (group) tx.notify('PlacementGroup', group.id);
    const members = [...before.members, ...(await addMembers(tx, claim, before.members, chosen))];
    return { ...status, members, obstacle: undefined };
  }
}
