import { isDeepStrictEqual } from 'node:util';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { completeInterfaces, type Wiring } from './complete.ts';

export interface Dependant {
  name: string;
  isInstalled: boolean;
}

/** The machines with a static address in a Network whose settings change when it does. With no `after` it is deleted. */
export async function machinesAffected(db: Queryable, before: NetworkSpec, after?: NetworkSpec): Promise<Dependant[]> {
  const machines = await db.query<Dependant & { spec: Wiring }>(
    `select name, spec, status ? 'installed' as "isInstalled" from hardware where id in (
       select hardware_id from hardware_identifiers where case when type = 'ip' then value::inet <<= $1::inet end)
     order by name`,
    [before.cidr],
  );
  const [old, now] = [[{ spec: before }], after ? [{ spec: after }] : []];
  return machines.filter(
    ({ spec }) => !isDeepStrictEqual(completeInterfaces(spec, old), completeInterfaces(spec, now)),
  );
}
