import { normalizeIp, normalizeMac } from '../../contract/schema/addresses.ts';
import { refusal } from '../../contract/schema/errors.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { identifiersOf } from '../../contract/schema/interfaces.ts';
import { fieldName } from '../../contract/schema/validate.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { Row } from '../../platform/records/kind.ts';
import { forgetMemories } from '../../platform/records/memory.ts';

/** The id of the machine that has this MAC or static address, in any usual spelling. */
export async function holderOf(db: Queryable, spelling: string): Promise<string | undefined> {
  const value = normalizeMac(spelling) ?? normalizeIp(spelling);
  if (!value) return undefined;
  const [row] = await db.query<{ hardware_id: string }>(
    'select hardware_id from hardware_identifiers where value = $1',
    [value],
  );
  return row?.hardware_id;
}

type Absorbed = Pick<Row<HardwareSpec>, 'id' | 'name' | 'spec' | 'secrets'>;

/**
 * Takes the record's MACs and addresses, or refuses and names their holders. Of two racers the first to commit wins.
 * Returns the discovered machines that it deleted.
 */
export async function claimIdentifiers(tx: Transaction, row: Row<HardwareSpec>): Promise<Absorbed[]> {
  const { id, name, spec } = row;
  const wanted = identifiersOf(spec.interfaces);
  const values = wanted.map(({ value }) => value);
  const taken = await tx.query(
    `insert into hardware_identifiers (value, type, hardware_id)
     select value, type, $3 from unnest($1::text[], $2::text[]) as i (value, type) order by value
     on conflict do nothing returning value`,
    [values, wanted.map(({ type }) => type), id],
  );
  if (taken.length === wanted.length) return [];
  // A new NIC or board shows up as a discovered machine, which gives way when its MAC is entered where it belongs.
  const absorbed = await tx.query<Absorbed>(
    `delete from hardware where phase = 'discovered' and id <> $2
     and id in (select hardware_id from hardware_identifiers where value = any($1) and type = 'mac') returning id, name, spec, secrets`,
    [values, id],
  );
  if (absorbed.length > 0) {
    const message = `deleted, because its MAC is now ${name}'s`;
    await addEvents(
      tx,
      absorbed.map((gone) => ({ kind: 'Hardware', recordId: gone.id, name: gone.name, type: 'deleted', message })),
    );
    for (const gone of absorbed) tx.notify('Hardware', gone.id);
    await forgetMemories(
      tx,
      absorbed.map((gone) => gone.id),
    );
    await tx.query('delete from hardware_identifiers where hardware_id = $1', [id]);
    return [...absorbed, ...(await claimIdentifiers(tx, row))];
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
