import { z } from 'zod';
import { integer } from '../../contract/protocol/scalars.ts';
import { ipAddress } from '../../contract/schema/addresses.ts';
import { leaseSchema } from '../../contract/schema/network.ts';
import { type Api, nameParams, responds } from '../../platform/http/api.ts';
import { requireRow } from '../../platform/records/store.ts';
import { networkKind } from './kind.ts';
import { listLeases } from './pool.ts';

export function networkRoutes(api: Api): void {
  api.get(
    '/networks/:name/leases',
    {
      schema: {
        tags: ['networks'],
        summary: 'List the leases that have not ended, by address',
        params: nameParams,
        querystring: z.strictObject({ limit: integer(1, 1000).default(100), after: ipAddress.optional() }),
        response: responds(z.object({ items: z.array(leaseSchema), next: z.string().optional() })),
      },
    },
    async ({ db, params, query }) =>
      listLeases(db, (await requireRow(db, networkKind, params.name)).id, query.limit, query.after),
  );
}
