import { setTimeout as sleep } from 'node:timers/promises';
import type { Server } from 'node:tls';
import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import type { FastifyInstance } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import type { KindSchema } from '../../contract/schema/record.ts';
import { serveConsole } from '../../features/console/index.ts';
import { AuditLog, type AuditSources } from '../../platform/access/audit.ts';
import { auditRoutes } from '../../platform/access/auditing.ts';
import { guardRoutes, isReading } from '../../platform/access/guard.ts';
import { accessRoutes } from '../../platform/access/routes.ts';
import { controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import type { Api } from '../../platform/http/api.ts';
import { createHttpApp } from '../../platform/http/app.ts';
import type { Metrics } from '../../platform/http/metrics.ts';
import { endStreamsOnClose } from '../../platform/http/stream.ts';
import { certificateController, readTls, type TlsFiles } from '../../platform/http/tls.ts';
import type { Log } from '../../platform/system/log.ts';
import { version } from '../../platform/system/package.ts';
import { metricsRoute } from './metrics-route.ts';

const READY_WITHIN_MS = 5000;
const MAX_BODY_BYTES = 32 * 1024 * 1024;

export interface RestOptions {
  db: Database;
  log: Log;
  config: { rateLimit: number; tls?: TlsFiles; behindProxy?: boolean };
  kinds: KindSchema[];
  auditSources: AuditSources;
  metrics: Metrics;
  isReady(): boolean;
  /** What this replica cannot do although it is ready. */
  problems(): string[];
}

/** A line for each request that changes something or is refused, and at `debug` for all. */
function logRequests(app: FastifyInstance, log: Log): void {
  app.addHook(
    'onResponse',
    ({ id: reqId, method, url, ip: address, caller }, { statusCode: status, elapsedTime }, done) => {
      const fields = {
        reqId,
        method,
        path: url.split('?')[0],
        status,
        ms: Math.round(elapsedTime),
        actor: caller?.name,
        address,
      };
      const notable = status !== 429 && (!isReading(method) || status === 401 || status === 403);
      log[notable ? 'info' : 'debug'](fields, 'request');
      done();
    },
  );
}

/** A standby answers queries and a frozen database does not refuse them, but neither takes work. */
async function requireWritable(db: Database): Promise<void> {
  const asked = db.query<{ read_only: string }>("select current_setting('transaction_read_only') as read_only");
  const [row] = await Promise.race([asked, sleep(READY_WITHIN_MS, [], { ref: false })]);
  if (row?.read_only !== 'off') throw new TryAgainLater(`the database ${row ? 'is read-only' : 'does not answer'}`);
}

/** The operators' API. Only the health checks, metrics, signing in and the API's own description are open. */
export async function createRestApp(
  { db, log, config, kinds, auditSources, isReady, problems, metrics }: RestOptions,
  addRoutes: (api: Api) => void,
): Promise<FastifyInstance> {
  const tls = config.tls && (await readTls(config.tls));
  const app = createHttpApp(log, { ...config, tls, bodyLimit: MAX_BODY_BYTES });
  if (config.tls && tls) {
    const stop = controller(certificateController(app.server as unknown as Server, config.tls, tls.cert, log), log);
    app.addHook('onClose', () => stop());
  }
  logRequests(app, log);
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

  metricsRoute(app, db, metrics);
  const open = { tags: ['server'], security: [] };
  serveConsole(app);
  app.get('/api/v1/openapi.json', { schema: { ...open, summary: 'This document' } }, async () => app.swagger());
  app.get('/healthz', { schema: { ...open, summary: 'Whether the process answers' } }, async () => ({
    status: 'ok',
    version,
  }));
  app.get('/readyz', { schema: { ...open, summary: 'Whether it has started and reaches its database' } }, async () => {
    if (!isReady()) throw new TryAgainLater('the server is starting or stopping');
    await requireWritable(db);
    const found = problems();
    return found.length > 0 ? { status: 'degraded', problems: found } : { status: 'ok' };
  });

  await app.register(
    async (api) => {
      const audit = new AuditLog(db, auditSources);
      const routesOf = guardRoutes(api, db, log, (scope) => auditRoutes(scope, audit, kinds));
      accessRoutes(api, audit, routesOf);
      addRoutes(api);
    },
    { prefix: '/api/v1' },
  );
  return app;
}
