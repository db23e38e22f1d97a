import { z } from 'zod';
import { flag } from '../../contract/protocol/scalars.ts';
import { explanationSchema, sightingSchema } from '../../contract/schema/explain.ts';
import { dhcpServers } from '../../contract/schema/network.ts';
import type { Api } from '../../platform/http/api.ts';
import { pageLimit, routes } from '../../platform/http/route.ts';
import { requireRow } from '../../platform/records/store.ts';
import { networkKind, servingAddress } from '../networks/index.ts';
import { bootUrlAt, type Netboot } from './context.ts';
import { gatherFacts } from './explain/facts.ts';
import { explain } from './explain/verdict.ts';
import { ownFilePorts } from './own-file-ports.ts';
import { siteConfigs } from './site-config.ts';
import { listSightings } from './timeline.ts';

export function netbootApiRoutes(api: Api, context: Netboot): void {
  const route = routes(api, 'networks');
  route(
    'GET /networks/:name/config',
    "Get the settings that make the site's DHCP server point at Ingot",
    { response: z.record(z.enum(dhcpServers), z.string()) },
    async ({ db, params }) => {
      const row = await requireRow(db, networkKind, params.name);
      const address = await servingAddress(db, row);
      const { cidr } = row.spec;
      const ports = await ownFilePorts(db, cidr);
      return siteConfigs({ name: row.name, cidr, address, bootUrl: bootUrlAt(context, address), ports });
    },
  );

  const filter = z.strictObject({
    network: z.string().optional().describe('Only on this Network.'),
    unknown: flag.optional().describe('Only MACs that no Hardware record has.'),
    limit: pageLimit,
  });
  route(
    'GET /sightings',
    'List the latest request of each MAC, newest first',
    { query: filter, response: z.object({ items: z.array(sightingSchema) }) },
    async ({ db, query }) => {
      const network = query.network ? (await requireRow(db, networkKind, query.network)).name : undefined;
      await context.timeline.flush();
      return { items: await listSightings(db, { ...query, network }) };
    },
  );

  route(
    'GET /hardware/:name/explain',
    'Say how far a machine got in its latest boot, and why. Any MAC will do, also one with no record',
    { tag: 'hardware', inProjects: true, response: explanationSchema },
    async ({ db, params }) => explain(await gatherFacts({ ...context, db }, params.name)),
  );
}
