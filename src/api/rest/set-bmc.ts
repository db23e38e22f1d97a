import type { Bmcs } from '../../bmc/bmcs.ts';
import type { Database } from '../../db/database.ts';
import { setBmc } from '../../lifecycle/set-bmc.ts';
import { setBmcVerb } from '../../schema/power.ts';
import type { Api } from './api.ts';
import { verbRoutes } from './hardware.ts';

export function setBmcRoutes(api: Api, db: Database, bmcs: Bmcs): void {
  verbRoutes(api, db, 'set-bmc', setBmcVerb, (tx, request, _, caller) => setBmc(tx, bmcs.names, request, caller));
}
