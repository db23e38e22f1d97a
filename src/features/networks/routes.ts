import { z } from 'zod';
import { ipAddress } from '../../contract/schema/addresses.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { leaseSchema } from '../../contract/schema/network.ts';
import type { Api } from '../../platform/http/api.ts';
import { pageLimit, pageOf, routes } from '../../platform/http/route.ts';
import { requireRow } from '../../platform/records/store.ts';
import { networkKind } from './kind.ts';
import { forgetHosts, listLeases } from './leases.ts';

const addressed = z.strictObject({ address: ipAddress });

export function networkRoutes(api: Api): void {
  const route = routes(api, 'networks');
  route(
    'GET /networks/:name/leases',
    'List the leases that have not ended, by address',
    { query: z.strictObject({ limit: pageLimit, after: ipAddress.optional() }), response: pageOf(leaseSchema) },
    async ({ db, params, query }) =>
      listLeases(db, (await requireRow(db, networkKind, params.name)).id, query.limit, query.after),
  );
  route(
    'POST /networks/:name/forget',
    'Free an occupied address, whose host has no lease',
    { body: addressed, response: addressed },
    async ({ db, params, body }) => {
      const { id, name } = await requireRow(db, networkKind, params.name);
      if ((await db.transaction((tx) => forgetHosts(tx, id, body.address))) === 0)
        throw new IngotError('not_found', `${body.address} is not occupied. See: ingot network leases ${name}`);
      return body;
    },
  );
}
