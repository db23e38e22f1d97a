import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { peerAddress } from '../../../contract/schema/addresses.ts';
import { errorSchema, IngotError } from '../../../contract/schema/errors.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { type Api, nameParams } from '../../../platform/http/api.ts';
import { findRow, requireRow } from '../../../platform/records/store.ts';
import { hardwareKind } from '../../hardware/index.ts';
import type { BootMedia } from './media.ts';

/** First and last byte of one range (RFC 9110, 14.1.2). Any other form of the header may be ignored. */
function rangeOf(header: string | undefined, size: number): [number, number] | undefined {
  const [, from, to] = /^bytes=(\d*)-(\d*)$/.exec(header ?? '') ?? [];
  if (!from) return to ? [Math.max(0, size - Number(to)), size - 1] : undefined;
  return [Number(from), Math.min(to ? Number(to) : size, size - 1)];
}

/** For BMCs, which are on no Network and have no credential. The URL has the record's id, which cannot be guessed. */
export function mediaRoute(boot: FastifyInstance, db: Queryable, media: BootMedia): void {
  boot.get<{ Params: { file: string } }>('/media/:file', async ({ params, headers, method, ip }, reply) => {
    const id = /^([\da-f-]{36})\.iso$/.exec(params.file)?.[1];
    const machine = id ? await findRow(db, hardwareKind, id) : undefined;
    if (!(machine?.spec.netboot?.virtualMedia || machine?.status.check) || machine.id !== id)
      throw new IngotError('not_found', 'no machine boots this through virtual media');
    const iso = await media.isoOf(machine);
    if (method === 'GET') media.noteRead(machine, peerAddress(ip));
    reply.type('application/octet-stream').header('accept-ranges', 'bytes');
    const range = rangeOf(headers.range, iso.length);
    if (!range) return reply.send(iso);
    const [first, last] = range;
    if (first > last) return reply.code(416).header('content-range', `bytes */${iso.length}`).send();
    return reply
      .code(206)
      .header('content-range', `bytes ${first}-${last}/${iso.length}`)
      .send(iso.subarray(first, last + 1));
  });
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
