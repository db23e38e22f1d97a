import { type Member, providerId } from '../../contract/schema/claim.ts';
import { counted } from '../../contract/schema/fleet.ts';
import { staticAddress } from '../../contract/schema/hardware.ts';
import type { Inventory } from '../../contract/schema/inventory.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { Parameters } from '../../platform/db/parameters.ts';
import { reveal } from '../../platform/records/private.ts';
import { findRow } from '../../platform/records/store.ts';
import { lockHardware } from '../hardware/moves.ts';
import { notePasswordAccess } from '../hardware/password-access.ts';
import { CLAIMABLE, own } from '../hardware/pool.ts';
import { inventoryColumn, labelCondition, meetsInventory } from '../hardware/selection.ts';
import { templateKind } from '../templates/kind.ts';
import { namesPeers } from './cluster.ts';
import { groupKind, lockPlacement, membersOf, occupancyOf } from './groups.ts';
import { type Candidate, obstacles, place } from './placement.ts';
import { shortfallOf } from './shortfall.ts';
import type { ClaimRow, StoredClaim } from './status.ts';

interface Free extends Candidate {
  id: string;
  /** PostgreSQL's version of the row. */
  xmin: string;
  addressed: boolean;
}

/** The machines that match and can be taken: the fully erased ones first, and then by name. */
async function freeMachines(db: Queryable, { spec }: ClaimRow, needsAddress: boolean, key = ''): Promise<Free[]> {
  const { selector, prefer = [] } = spec;
  const sql = new Parameters();
  const preferred = prefer.map((preference) => labelCondition(preference.selector, sql));
  const addressed = "id in (select hardware_id from hardware_identifiers where type = 'ip')";
  const rows = await db.query<Free & { preferred: boolean[]; inventory: Inventory | null }>(
    `select id, xmin, labels->>${sql.bind(key)} as domain, array[${preferred}]::boolean[] as preferred,
       ${needsAddress ? addressed : 'true'} as addressed,
       ${inventoryColumn([selector, ...prefer.map((preference) => preference.selector)])}
     from hardware where ${CLAIMABLE} and ${labelCondition(selector, sql)}
     order by status->'wipe'->>'result' is distinct from 'full', name`,
    sql.values,
  );
  return rows
    .filter(({ inventory }) => meetsInventory(selector, inventory))
    .map(({ id, xmin, domain, addressed, preferred, inventory }) => {
      const met = prefer.filter((preference, at) => preferred[at] && meetsInventory(preference.selector, inventory));
      return {
        id,
        xmin,
        addressed,
        domain: domain ?? undefined,
        score: met.reduce((sum, { weight }) => sum + weight, 0),
      };
    });
}

/** Locks the chosen machines, and says whether they are still as they were read. */
async function holdUnchanged(tx: Transaction, chosen: Free[]): Promise<boolean> {
  const ids = chosen.map(({ id }) => id);
  await lockHardware(tx, ids);
  const rows = await tx.query<Free>('select id, xmin from hardware where id = any($1)', [ids]);
  const versions = new Map(rows.map(({ id, xmin }) => [id, xmin]));
  return chosen.every(({ id, xmin }) => versions.get(id) === xmin);
}

async function enlist(tx: Transaction, claim: ClaimRow, members: Member[], chosen: Free[]): Promise<Member[]> {
  const ids = chosen.map(({ id }) => id);
  const rank = new Map(ids.map((id, at) => [id, at]));
  const machines = (await own(tx, ids, claim)).sort((a, b) => (rank.get(a.id) ?? 0) - (rank.get(b.id) ?? 0));
  await notePasswordAccess(tx, machines, claim.status.startedBy, { runsWork: false });
  const taken = new Set(members.map(({ index }) => index));
  let next = 0;
  return machines.map(({ id, name, spec, status }) => {
    while (taken.has(next)) next++;
    const address = staticAddress(spec) ?? status.address;
    return { index: next++, hardware: name, hardwareId: id, state: 'bound', address, providerId: providerId(id) };
  });
}

/** Takes all the machines that the claim lacks, or none and says why. The caller has locked the claim. */
export async function bind(tx: Transaction, claim: ClaimRow, before: StoredClaim): Promise<StoredClaim> {
  const { spec } = claim;
  const missing = spec.count - before.members.length;
  const template = spec.template === undefined ? undefined : await findRow(tx, templateKind, spec.template);
  if (spec.template !== undefined && !template)
    return { ...before, obstacle: `there is no template "${spec.template}"` };

  await lockPlacement(tx);
  const reference = (before.members.length > 0 && before.placementGroup?.id) || spec.placementGroup;
  const group = reference === undefined ? undefined : await findRow(tx, groupKind, reference);
  const status = { ...before, placementGroup: group && { id: group.id, name: group.name } };
  if (reference !== undefined && !group)
    return { ...status, obstacle: `there is no placement group "${reference}" yet` };
  const held = occupancyOf(group ? await membersOf(tx, [group.id]) : []);
  const replaced = new Set(before.replaced);

  // Other requests may change a chosen machine before it is locked. Each round leaves more of them locked.
  for (;;) {
    const free = await freeMachines(
      tx,
      claim,
      Boolean(template && namesPeers(reveal(template))),
      group?.spec.topologyKey,
    );
    const candidates = free.filter(({ id, addressed }) => addressed && !replaced.has(id));
    const chosen = place(candidates, missing, group?.spec, held);
    if (!chosen) {
      const unaddressed = free.filter(({ addressed }) => !addressed).length;
      const shunned = free.length - unaddressed - candidates.length;
      const { matches, unmet } = await shortfallOf(tx, spec.selector);
      const clauses = [
        counted(matches, 'matches', 'match'),
        counted(free.length, 'is free', 'are free'),
        unaddressed > 0 && `${counted(unaddressed, 'lacks', 'lack')} the static address that the template needs`,
        shunned > 0 && `${counted(shunned, 'was', 'were')} replaced in this claim`,
        ...(group && !group.spec.policy.startsWith('soft') ? obstacles(candidates, group.spec, held) : []),
      ];
      return { ...status, obstacle: [clauses.filter(Boolean).join(', '), ...unmet].join('; ') };
    }
    if (!(await holdUnchanged(tx, chosen))) continue;
    if (group) tx.changed('PlacementGroup', group.id);
    const members = [...before.members, ...(await enlist(tx, claim, before.members, chosen))];
    return { ...status, members, obstacle: undefined };
  }
}
