const MERGE = `
  with decided as (
    update hardware set status = status || (value - $2::text[]) from jsonb_each($1) where key = name returning id, value
  )
  insert into observations as o (hardware_id, observed)
  select id, jsonb_object_agg(field.key, field.value) from decided, jsonb_each(value) field where field.key = any($2) group by id
  on conflict (hardware_id) do update set observed = o.observed || excluded.observed`;

/** Merges into the stored statuses, by name, what a long life would have put there. Nobody is told of the change. */
export function mergeStatuses(server, statuses: Record<string, object>) {
  return server.sql(MERGE, [JSON.stringify(statuses), ['address', 'firmware', 'inventory']]);
}
