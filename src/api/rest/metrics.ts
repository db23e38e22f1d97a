import type { FastifyInstance } from 'fastify';
import { Counter, Histogram, type Registry } from 'prom-client';

export interface Metrics {
  /** For what this server copy counts itself. */
  registry: Registry;
  render(): Promise<string>;
}

/** Serves /metrics, and counts the requests to the routes that are added after it. */
export function metricsRoute(app: FastifyInstance, { registry, render }: Metrics): void {
  const requests = new Counter({
    name: 'ingot_http_requests_total',
    help: 'Requests to the API of this copy.',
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
  const schema = { tags: ['server'], security: [], summary: 'Counts for Prometheus' };
  app.get('/metrics', { schema }, async (_, reply) => reply.type(registry.contentType).send(await render()));
}
