import { isDeepStrictEqual } from 'node:util';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { findHardware, type HardwareRow } from '../../hardware/index.ts';
import { completeInterfaces } from './complete.ts';

/** The machines with a static address in a Network whose settings change when it does. With no `after` it is deleted. */
export async function machinesAffected(
  db: Queryable,
  before: NetworkSpec,
  after?: NetworkSpec,
): Promise<HardwareRow[]> {
  const machines = await findHardware(db, { staticAddress: { cidr: before.cidr } });
  const [old, now] = [[{ spec: before }], after ? [{ spec: after }] : []];
  return machines.filter(
    ({ spec }) => !isDeepStrictEqual(completeInterfaces(spec, old), completeInterfaces(spec, now)),
  );
}
