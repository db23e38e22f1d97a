import { normalizeIp, normalizeMac } from '../../contract/schema/addresses.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import { refusal } from '../../contract/schema/errors.ts';
import { type HardwareSpec, hardwareSchema } from '../../contract/schema/hardware.ts';
import { identifiersOf } from '../../contract/schema/interfaces.ts';
import { fieldName } from '../../contract/schema/validate.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import { deleteApplyHistory } from '../../platform/records/history.ts';
import type { Row } from '../../platform/records/kind.ts';

/** The id of the machine that has this MAC or static address, in any usual spelling. */
export async function holderOf(db: Queryable, spelling: string): Promise<string | undefined> {
  const value = normalizeMac(spelling) ?? normalizeIp(spelling);
  if (!value) return undefined;
  const sql = 'select hardware_id as id from hardware_identifiers where value = $1';
  return (await db.query<{ id: string }>(sql, [value]))[0]?.id;
}

export type Replaced = Pick<Row<HardwareSpec>, 'id' | 'name' | 'spec' | 'secrets'>;

/**
 * Reserves the record's MACs and addresses, or refuses and names the machines that have them. In a race the first
 * commit wins. Returns the discovered machines that this record replaces.
 */
export async function claimIdentifiers(tx: Transaction, row: Row<HardwareSpec>): Promise<Replaced[]> {
  const { id, name, spec } = row;
  const wanted = identifiersOf(spec.interfaces);
  const values = wanted.map(({ value }) => value);
  const inserted = await tx.query(
    `insert into hardware_identifiers (value, type, hardware_id)
     select value, type, $3 from unnest($1::text[], $2::text[]) as i (value, type) order by value
     on conflict do nothing returning value`,
    [values, wanted.map(({ type }) => type), id],
  );
  if (inserted.length === wanted.length) return [];
  // A new NIC or board appears as a discovered machine. That record is deleted when its MAC is added to the real one.
  const replaced = await tx.query<Replaced>(
    `delete from hardware where phase = 'discovered' and id <> $2
     and id in (select hardware_id from hardware_identifiers where value = any($1) and type = 'mac') returning id, name, spec, secrets`,
    [values, id],
  );
  if (replaced.length > 0) {
    const message = `deleted, because its MAC is now ${name}'s`;
    for (const gone of replaced)
      await addEvent(tx, { schema: hardwareSchema, table: 'hardware' }, gone, 'deleted', message);
    await deleteApplyHistory(tx, idsOf(replaced));
    await tx.query('delete from hardware_identifiers where hardware_id = $1', [id]);
    return [...replaced, ...(await claimIdentifiers(tx, row))];
  }
  const holders = await tx.query<{ value: string; name: string }>(
    'select value, name from hardware_identifiers join hardware on id = hardware_id where value = any($1) and id <> $2',
    [values, id],
  );
  throw refusal(
    'conflict',
    holders.map(({ value, name }) => ({
      field: fieldName(['spec', 'interfaces', ...(wanted[values.indexOf(value)]?.path ?? [])]),
      message: `${value} belongs to ${name}`,
      hint: `Correct it here, or take it out of ${name}`,
    })),
  );
}

/** The machines that have one of these names, MACs or addresses. */
export function holdersOf(db: Queryable, values: string[]): Promise<{ id: string; name: string; value: string }[]> {
  return db.query(
    `select id, name, name as value from hardware where name = any($1) union all
     select id, name, value from hardware_identifiers join hardware on id = hardware_id where value = any($1)`,
    [values],
  );
}
