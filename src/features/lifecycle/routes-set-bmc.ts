import { setBmcVerb } from '../../contract/schema/power.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Api } from '../../platform/http/api.ts';
import type { Bmcs } from '../bmc/bmcs.ts';
import { verbRoutes } from './routes.ts';
import { setBmc } from './set-bmc.ts';

export function setBmcRoutes(api: Api, db: Database, bmcs: Bmcs): void {
  verbRoutes(api, db, 'set-bmc', setBmcVerb, (tx, request, _, caller) => setBmc(tx, bmcs.names, request, caller));
}
