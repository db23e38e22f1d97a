import { isDeepStrictEqual } from 'node:util';
import { idsOf, mapById } from '../../contract/schema/collections.ts';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import {
  type PlacementGroupSpec,
  type PlacementGroupStatus,
  placementGroupSchema,
} from '../../contract/schema/placement-group.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import type { Kind } from '../../platform/records/kind.ts';
import type { KindRule } from '../../platform/records/rules.ts';
import { findHardware } from '../hardware/index.ts';
import { breaches, byDomain, type Occupancy } from './placement.ts';

const PLACEMENT_LOCK = 0x706c616365;

/**
 * Makes claims choose one at a time across all replicas, so that each sees what the last one took. Take this lock after
 * that of the claim's or group's row, and before those of machines.
 */
export async function lockPlacement(tx: Transaction): Promise<void> {
  await tx.query('select pg_advisory_xact_lock($1)', [PLACEMENT_LOCK]);
}

interface GroupMember {
  group: string;
  hardware: string;
  claim: string;
  domain?: string;
}

/** Sorted by domain, and then by name. */
export async function membersOf(db: Queryable, groupIds: string[]): Promise<GroupMember[]> {
  const claims = await db.query<{ id: string; name: string; group: string; key: string }>(
    `select c.id, c.name, g.id as "group", g.spec->>'topologyKey' as key
     from placement_groups g join claims c on c.placement_group_id = g.id where g.id = any($1)`,
    [groupIds],
  );
  const byId = mapById(claims);
  const members = (await findHardware(db, { claimIds: idsOf(claims) })).flatMap(({ name, labels, status }) => {
    const { group = '', name: claim = '', key = '' } = byId.get(status.claim?.id ?? '') ?? {};
    return { group, hardware: name, claim, domain: Object.hasOwn(labels, key) ? labels[key] : undefined };
  });
  // Machines without the label come last.
  const rank = ({ domain }: GroupMember): string => (domain === undefined ? '1' : `0${domain}`);
  return members.sort((a, b) => Number(rank(a) > rank(b)) - Number(rank(a) < rank(b)));
}

export function occupancyOf(members: GroupMember[]): Occupancy {
  return new Map([...byDomain(members)].map(([domain, { length }]) => [domain, length]));
}

export const groupKind: Kind<PlacementGroupSpec, PlacementGroupStatus> = {
  schema: placementGroupSchema,
  table: 'placement_groups',

  async admit({ name, spec, existing }) {
    if (!existing) return { spec };
    if (isDeepStrictEqual({ maxPerDomain: 1, ...existing.spec }, { maxPerDomain: 1, ...spec }))
      return { spec: existing.spec };
    const message = `placement-group "${name}" exists with another policy, and a policy never changes`;
    throw refusal('conflict', [{ field: 'spec', message, hint: 'Give the new group another name' }]);
  },

  async statuses(db, rows) {
    const all = await membersOf(db, idsOf(rows));
    return rows.map(({ id, spec }) => {
      const members = all.filter(({ group }) => group === id);
      return {
        members: members.length,
        domains: [...byDomain(members)].map(([domain, inside]) => ({
          domain,
          members: inside.map(({ hardware, claim }) => ({ hardware, claim })),
        })),
        breaches: breaches(spec, occupancyOf(members)),
      };
    });
  },
};

/** A separate rule, so that it can run before the check for claims that wait for the group. */
export const emptyGroupRule: KindRule = {
  async deleting(tx, { id, name }) {
    await lockPlacement(tx);
    const claims = new Set((await membersOf(tx, [id])).map(({ claim }) => claim));
    if (claims.size > 0)
      throw new IngotError('conflict', `${name} has members. First delete their claims: ${[...claims].join(', ')}`);
  },
};
