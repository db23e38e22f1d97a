import type { FastifyInstance } from 'fastify';
import type { Queryable } from '../../../platform/db/database.ts';
import { answerMetadata, METADATA_ROOTS } from './service.ts';

/** The caller is the other end of the connection. No header can speak for another machine. */
export function metadataRoutes(app: FastifyInstance, db: Queryable): void {
  for (const route of METADATA_ROOTS.flatMap((root) => [`/${root}`, `/${root}/*`])) {
    app.get(route, async ({ socket, url }, reply) => {
      const answer = await answerMetadata(db, socket.remoteAddress ?? '', url.replace(/\?.*/s, ''));
      reply.header('cache-control', 'no-store');
      return reply.type(typeof answer === 'string' ? 'text/plain; charset=utf-8' : 'application/json').send(answer);
    });
  }
}
