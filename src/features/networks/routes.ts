import { z } from 'zod';
import { ipAddress } from '../../contract/schema/addresses.ts';
import { leaseSchema } from '../../contract/schema/network.ts';
import type { Api } from '../../platform/http/api.ts';
import { pageLimit, pageOf, routes } from '../../platform/http/route.ts';
import { requireRow } from '../../platform/records/store.ts';
import { networkKind } from './kind.ts';
import { listLeases } from './leases.ts';

export function networkRoutes(api: Api): void {
  const route = routes(api, 'networks');
  route(
    'GET /networks/:name/leases',
    'List the leases that have not ended, by address',
    { query: z.strictObject({ limit: pageLimit, after: ipAddress.optional() }), response: pageOf(leaseSchema) },
    async ({ db, params, query }) =>
      listLeases(db, (await requireRow(db, networkKind, params.name)).id, query.limit, query.after),
  );
}
