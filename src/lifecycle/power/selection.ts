import type { Queryable } from '../../db/database.ts';
import { Parameters } from '../../db/parameters.ts';
import { hardwareKind, phaseFilter } from '../../hardware/kind.ts';
import { parseSelector, selectorSql } from '../../records/selector.ts';
import { isUuid, requireRow } from '../../records/store.ts';
import { IngotError } from '../../schema/errors.ts';
import type { Targets } from '../../schema/lifecycle.ts';

type Found = { id: string; name: string };

/** The ids of the machines that a request names, in its order. It locks nothing, since their workflows come first. */
export async function selectMachines(db: Queryable, { hardware, selector, phase }: Targets): Promise<string[]> {
  if (Boolean(hardware) === Boolean(selector ?? phase))
    throw new IngotError('invalid', 'name machines, or give a selector or a phase, but not both');
  if (!hardware) {
    const { values, bind } = new Parameters();
    const conditions = selector ? selectorSql(parseSelector(selector), bind) : [];
    if (phase) conditions.push(await phaseFilter.where(phase, bind, db));
    const sql = `select id from hardware where ${conditions.join(' and ')} order by name`;
    return (await db.query<Found>(sql, values)).map(({ id }) => id);
  }
  const rows = await db.query<Found>('select id, name from hardware where name = any($1) or id = any($2)', [
    hardware,
    hardware.filter(isUuid),
  ]);
  const known = new Map([
    ...rows.map(({ id }) => [id, id] as const),
    ...rows.map(({ id, name }) => [name, id] as const),
  ]);
  const ids = new Set<string>();
  for (const reference of hardware) ids.add(known.get(reference) ?? (await requireRow(db, hardwareKind, reference)).id);
  return [...ids];
}
