import { IngotError } from '../../contract/schema/errors.ts';
import type { Targets } from '../../contract/schema/lifecycle.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { Parameters } from '../../platform/db/parameters.ts';
import { parseSelector, selectorSql } from '../../platform/records/selector.ts';
import { isUuid, requireRow } from '../../platform/records/store.ts';
import { hardwareKind, phaseFilter } from '../hardware/kind.ts';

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
