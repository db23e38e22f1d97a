import type { FastifyInstance } from 'fastify';
import { Counter, Histogram } from 'prom-client';
import { authenticate } from '../../platform/access/tokens.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import type { Metrics } from '../../platform/http/metrics.ts';

/** Serves /metrics, and counts the requests to the routes that are added after it. */
export function metricsRoute(app: FastifyInstance, db: Queryable, { registry, render }: Metrics): void {
  const requests = new Counter({
    name: 'ingot_http_requests_total',
    help: 'Requests to the API of this replica.',
    labelNames: ['method', 'route', 'status'],
    registers: [registry],
  });
  const durations = new Histogram({
    name: 'ingot_http_request_duration_seconds',
    help: 'How long they took, without streams.',
    labelNames: ['method'],
    registers: [registry],
  });
  app.addHook('onResponse', ({ method, routeOptions }, reply, done) => {
    requests.inc({ method, route: routeOptions.url ?? 'unknown', status: reply.statusCode });
    if (reply.hasHeader('content-length')) durations.observe({ method }, reply.elapsedTime / 1000);
    done();
  });
  const schema = { tags: ['server'], security: [], summary: 'Counts for Prometheus. With a token, Networks are named' };
  const hasToken = (authorization: string): Promise<boolean> =>
    authenticate(db, authorization).then(Boolean, (error: unknown) => {
      // The scrape that says that the database is away must not fail for that reason.
      if (error instanceof TryAgainLater) return false;
      throw error;
    });
  app.get('/metrics', { schema }, async ({ headers: { authorization } }, reply) => {
    const withNames = authorization !== undefined && (await hasToken(authorization));
    return reply.type(registry.contentType).send(await render(withNames));
  });
}
