import { z } from 'zod';
import { errorSchema } from '../../contract/schema/errors.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { type Api, nameParams } from '../../platform/http/api.ts';
import { requireRow } from '../../platform/records/store.ts';
import { hardwareKind } from '../hardware/kind.ts';
import type { BootMedia } from './iso/media.ts';

const ISO = 'application/x-iso9660-image';

export function isoRoute(api: Api, db: Queryable, media: BootMedia): void {
  const schema = {
    tags: ['hardware'],
    summary: 'Get the ISO with which a machine netboots from its static address. It holds no secret',
    params: nameParams,
    response: { 200: { description: 'The ISO', content: { [ISO]: { schema: z.any() } } }, default: errorSchema },
  };
  api.get('/hardware/:name/iso', { schema }, async ({ params }, reply) => {
    const iso = await media.isoOf(await requireRow(db, hardwareKind, params.name));
    return reply.type(ISO).send(iso);
  });
}
