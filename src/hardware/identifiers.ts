import type { Queryable } from '../db/database.ts';
import type { Row } from '../records/kind.ts';
import { normalizeIp, normalizeMac } from '../schema/addresses.ts';
import { refusal } from '../schema/errors.ts';
import type { HardwareSpec } from '../schema/hardware.ts';
import { identifiersOf } from '../schema/interfaces.ts';
import { fieldName } from '../schema/validate.ts';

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

/** Takes the record's MACs and addresses, or refuses and names their holders. Of two racers the first to commit wins. */
export async function claimIdentifiers(tx: Queryable, { id, spec }: Row<HardwareSpec>): Promise<void> {
  const wanted = identifiersOf(spec.interfaces);
  const values = wanted.map(({ value }) => value);
  const taken = await tx.query(
    `insert into hardware_identifiers (value, type, hardware_id)
     select value, type, $3 from unnest($1::text[], $2::text[]) as i (value, type) order by value
     on conflict do nothing returning value`,
    [values, wanted.map(({ type }) => type), id],
  );
  if (taken.length === wanted.length) return;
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
