import { z } from 'zod';
import { flag, integer } from '../../contract/protocol/scalars.ts';
import { errorSchema } from '../../contract/schema/errors.ts';
import { explanationSchema, sightingSchema } from '../../contract/schema/explain.ts';
import { dhcpServers } from '../../contract/schema/network.ts';
import { type Api, nameParams, responds } from '../../platform/http/api.ts';
import { requireRow } from '../../platform/records/store.ts';
import { hardwareKind } from '../hardware/index.ts';
import { networkKind, servingAddress } from '../networks/index.ts';
import { bootUrlAt, type NetbootContext } from './context.ts';
import { gatherFacts } from './explain/facts.ts';
import { explain } from './explain/verdict.ts';
import type { BootMedia } from './iso/media.ts';
import { siteConfig } from './site-config.ts';
import { listSightings } from './timeline.ts';

const tags = ['networks'];
const limit = integer(1, 1000).default(100);

export function netbootApiRoutes(api: Api, context: NetbootContext): void {
  api.get(
    '/networks/:name/config',
    {
      schema: {
        tags,
        summary: "Get the settings that make the site's DHCP server point at Ingot",
        params: nameParams,
        response: responds(z.record(z.enum(dhcpServers), z.string())),
      },
    },
    async ({ db, params }) => {
      const row = await requireRow(db, networkKind, params.name);
      const address = await servingAddress(db, row);
      const target = { name: row.name, cidr: row.spec.cidr, address, bootUrl: bootUrlAt(context, address) };
      return Object.fromEntries(dhcpServers.map((server) => [server, siteConfig(server, target)]));
    },
  );

  api.get(
    '/sightings',
    {
      schema: {
        tags,
        summary: 'List the last that was heard of each MAC, newest first',
        querystring: z.strictObject({
          network: z.string().optional().describe('Only on this Network.'),
          unknown: flag.optional().describe('Only MACs that no Hardware record has.'),
          limit,
        }),
        response: responds(z.object({ items: z.array(sightingSchema) })),
      },
    },
    async ({ db, query }) => {
      const network = query.network && (await requireRow(db, networkKind, query.network)).name;
      await context.timeline.flush();
      return { items: await listSightings(db, { ...query, network: network || undefined }) };
    },
  );

  api.get(
    '/hardware/:name/explain',
    {
      schema: {
        tags: ['hardware'],
        summary: 'Say how far a machine got in its latest boot, and why. Any MAC will do, also one with no record',
        params: nameParams,
        response: responds(explanationSchema),
      },
    },
    async ({ params }) => explain(await gatherFacts(context, params.name)),
  );
}

const ISO = 'application/x-iso9660-image';

export function isoRoute(api: Api, media: BootMedia): void {
  const schema = {
    tags: ['hardware'],
    summary: 'Get the ISO with which a machine netboots from its static address. It holds no secret',
    params: nameParams,
    response: { 200: { description: 'The ISO', content: { [ISO]: { schema: z.any() } } }, default: errorSchema },
  };
  api.get('/hardware/:name/iso', { schema }, async ({ db, params }, reply) => {
    const iso = await media.isoOf(await requireRow(db, hardwareKind, params.name));
    return reply.type(ISO).send(iso);
  });
}
