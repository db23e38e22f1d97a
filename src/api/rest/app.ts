import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import type { FastifyInstance } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import { authenticate } from '../../access/tokens.ts';
import type { Database } from '../../db/database.ts';
import { IngotError } from '../../schema/errors.ts';
import type { Log } from '../../system/log.ts';
import { version } from '../../system/package.ts';
import { createHttpApp } from '../http/app.ts';
import type { Api } from './api.ts';
import { endStreamsOnClose } from './stream.ts';

const LARGEST_BODY = 32 * 1024 * 1024;

/** The operators' API. Only the health checks and the API's own description are open. */
export async function createRestApp(
  db: Database,
  log: Log,
  isReady: () => boolean,
  addRoutes: (api: Api) => void,
): Promise<FastifyInstance> {
  const app = createHttpApp(log, LARGEST_BODY);
  endStreamsOnClose(app);
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: {
        title: 'Ingot',
        version,
        description: 'Creating, applying and retrying take an `Idempotency-Key` header.',
      },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
    transform: jsonSchemaTransform,
  });
  await app.register(swaggerUi, { routePrefix: '/api/v1/docs', theme: { title: 'Ingot API' } });

  const open = { tags: ['server'], security: [] };
  app.get('/', { schema: { hide: true } }, (_, reply) => reply.redirect('/api/v1/docs'));
  app.get('/api/v1/openapi.json', { schema: { ...open, summary: 'This document' } }, async () => app.swagger());
  app.get('/healthz', { schema: { ...open, summary: 'Whether the process answers' } }, async () => ({
    status: 'ok',
    version,
  }));
  app.get('/readyz', { schema: { ...open, summary: 'Whether it has started and reaches its database' } }, async () => {
    if (!isReady()) throw new IngotError('unavailable', 'the server is starting or stopping');
    await db.query('select 1');
    return { status: 'ok' };
  });

  await app.register(
    async (api) => {
      api.addHook('onRequest', async ({ headers }) => {
        if (await authenticate(db, headers.authorization)) return;
        const fault = headers.authorization ? 'the token is not valid' : 'the request has no token';
        throw new IngotError(
          'unauthenticated',
          `${fault}. Set INGOT_TOKEN, or send "Authorization: Bearer", with admin.token from the server's data directory`,
        );
      });
      addRoutes(api);
    },
    { prefix: '/api/v1' },
  );
  return app;
}
