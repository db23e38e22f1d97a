// The machines that a claim may take.

import type { ClaimSpec } from '../../contract/schema/claim.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import type { Inventory } from '../../contract/schema/inventory.ts';
import { Parameters, type Queryable, type Transaction } from '../../platform/db/database.ts';
import { allowsSql } from './availability.ts';
import { inventoryColumn, labelCondition, meetsInventory } from './selection.ts';

export interface FreeMachine {
  id: string;
  /** PostgreSQL's version of the row. */
  xmin: string;
  /** Its value of the topology label. */
  domain: string | undefined;
  /** The sum of the weights of the preferences that it meets. */
  score: number;
  /** Whether it has a static address, or needs none. */
  addressed: boolean;
  /** Whether its last wipe erased every disk in full. */
  isErased: boolean;
}

/** The free machines that match: the fully erased ones first, and then by name. */
export async function freeMachines(
  db: Queryable,
  { selector, prefer = [] }: Pick<ClaimSpec, 'selector' | 'prefer'>,
  needsAddress: boolean,
  topologyKey = '',
): Promise<FreeMachine[]> {
  const sql = new Parameters();
  const preferred = prefer.map((preference) => labelCondition(preference.selector, sql));
  const addressed = "id in (select hardware_id from hardware_identifiers where type = 'ip')";
  const rows = await db.query<FreeMachine & { preferred: boolean[]; inventory: Inventory | null }>(
    `select id, xmin, labels->>${sql.bind(topologyKey)} as domain, array[${preferred}]::boolean[] as preferred,
       ${needsAddress ? addressed : 'true'} as addressed, coalesce(status->'wipe'->>'result' = 'full', false) as "isErased",
       ${inventoryColumn([selector, ...prefer.map((preference) => preference.selector)])}
     from hardware where ${allowsSql('claim')} and ${labelCondition(selector, sql)}
     order by status->'wipe'->>'result' is distinct from 'full', name`,
    sql.values,
  );
  return rows
    .filter(({ inventory }) => meetsInventory(selector, inventory))
    .map(({ id, xmin, domain, addressed, isErased, preferred, inventory }) => {
      const met = prefer.filter((preference, at) => preferred[at] && meetsInventory(preference.selector, inventory));
      const score = met.reduce((sum, { weight }) => sum + weight, 0);
      return { id, xmin, addressed, isErased, domain: domain ?? undefined, score };
    });
}

/** Locks the chosen machines, and says whether their records are still as they were read. */
export async function lockIfUnchanged(tx: Transaction, chosen: FreeMachine[]): Promise<boolean> {
  const sql = 'select id, xmin from hardware where id = any($1) order by id for no key update';
  const rows = await tx.query<FreeMachine>(sql, [idsOf(chosen)]);
  const versions = new Map(rows.map(({ id, xmin }) => [id, xmin]));
  return chosen.every(({ id, xmin }) => versions.get(id) === xmin);
}

/** A digest of the machines. It changes whenever a pending claim might become able to bind. */
export async function poolDigest(db: Queryable): Promise<string> {
  const [row] = await db.query<{ digest: string }>(
    `select coalesce(sum(hashtextextended(concat(id, revision, phase, claim_id,
       case when phase = 'available' then concat(h.updated_at, o.updated_at) end), 0)), 0) as digest
     from hardware h left join observations o on o.hardware_id = id`,
  );
  return row?.digest ?? '';
}
