import type { Queryable } from '../db/database.ts';
import { IngotError } from '../schema/errors.ts';
import type { ParameterValues } from '../schema/template.ts';

/** Site-wide values for any template that declares a parameter of that name. */
export async function defaultParameters(db: Queryable): Promise<ParameterValues> {
  const rows = await db.query<{ name: string; value: unknown }>(
    'select name, value from default_parameters order by name',
  );
  return Object.fromEntries(rows.map(({ name, value }) => [name, value]));
}

export async function setDefaultParameters(db: Queryable, values: ParameterValues): Promise<void> {
  await db.query(
    'insert into default_parameters select * from json_each($1) on conflict (name) do update set value = excluded.value',
    [JSON.stringify(values)],
  );
}

export async function unsetDefaultParameter(db: Queryable, name: string): Promise<void> {
  const removed = await db.query('delete from default_parameters where name = $1 returning name', [name]);
  if (removed.length === 0)
    throw new IngotError('not_found', `there is no default for "${name}". See them with: ingot defaults list`);
}
