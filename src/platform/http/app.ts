import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import Fastify, { type FastifyBaseLogger, type FastifyError, type FastifyInstance, type FastifyReply } from 'fastify';
import type { z } from 'zod';
import { type ErrorCode, IngotError, messageOf, refusal } from '../../contract/schema/errors.ts';
import { validate } from '../../contract/schema/validate.ts';
import { refuseExplosion } from '../../contract/schema/yaml.ts';
import type { Log } from '../system/log.ts';
import { rateLimiter } from './rate-limit.ts';
import type { TlsFiles } from './tls.ts';

const STATUS: Record<ErrorCode, number> = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  confirmation_required: 409,
  too_large: 413,
  failed: 422,
  rate_limited: 429,
  internal: 500,
  unavailable: 503,
};

const SHUTDOWN_GRACE_MS = 5000;
const DISCARD_BODY_MS = 5000;

export interface HttpOptions {
  bodyLimit: number;
  /** Requests a second from one address. */
  rateLimit: number;
  /** PEM texts. */
  tls?: TlsFiles;
  /** The client's address is then the last in X-Forwarded-For. */
  behindProxy?: boolean;
}

function asIngotError(error: FastifyError | IngotError, requestId: string): IngotError {
  if (error instanceof IngotError) return error;
  if (error.statusCode === 413) return new IngotError('too_large', 'the request is too large. Split it into several');
  if (error.statusCode && error.statusCode < 500) return new IngotError('invalid', error.message);
  return new IngotError('internal', `the server failed; its log has the cause under the request id ${requestId}`);
}

/** fastify hangs up on a body that is too large, and a client still sending then loses the answer (RFC 9112, 9.6). */
async function discardBody(request: IncomingMessage): Promise<void> {
  await finished(request.resume(), { signal: AbortSignal.timeout(DISCARD_BODY_MS) }).catch(() => {});
}

export function parseJson(body: Buffer | undefined): unknown {
  let value: unknown;
  try {
    value = JSON.parse(body?.length ? body.toString() : '{}');
  } catch (error) {
    // V8 quotes the text around the fault, which may be a password.
    throw new IngotError('invalid', `the body is not JSON: ${messageOf(error).replace(/, (\.\.\.)?".*/s, '')}`);
  }
  refuseExplosion(value);
  return value;
}

/** A fastify whose schemas are zod's, and whose every error has one shape. Bodies arrive as bytes, whatever their type. */
export function createHttpApp(log: Log, { bodyLimit, rateLimit, tls, behindProxy }: HttpOptions): FastifyInstance {
  const app = Fastify({
    // At `info` fastify would log every request, and each address that it listens on.
    loggerInstance: log.child({}, { level: log.level === 'info' ? 'warn' : log.level }) as FastifyBaseLogger,
    bodyLimit,
    ...(tls && ({ https: tls } as object)),
    trustProxy: (_, hop) => behindProxy === true && hop === 0,
    genReqId: ({ headers: { 'x-request-id': given } }) =>
      typeof given === 'string' && /^[\w.-]{1,64}$/.test(given) ? given : randomUUID(),
    routerOptions: { maxParamLength: 1000, ignoreTrailingSlash: true },
    frameworkErrors: (error, { id }, reply) =>
      void (reply as FastifyReply).code(400).send(asIngotError(error, id).toJSON()),
  });
  const admits = rateLimiter(rateLimit);
  app.addHook('onRequest', ({ id, ip }, reply, done) => {
    reply.raw.setHeader('x-request-id', id);
    if (admits(ip)) return done();
    reply.header('retry-after', 1);
    done(
      new IngotError(
        'rate_limited',
        `${ip} makes more than ${rateLimit} requests a second. Slow down, or raise --rate-limit`,
      ),
    );
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_, body, done) => done(null, body));

  app.setValidatorCompiler(({ schema, httpPart }) => (data) => {
    try {
      const input =
        httpPart === 'body' && (data == null || Buffer.isBuffer(data)) ? parseJson(data ?? undefined) : data;
      const { value, problems } = validate(schema as z.ZodType, input);
      return problems ? { error: refusal('invalid', problems) } : { value };
    } catch (error) {
      return { error: error as Error };
    }
  });
  // Response schemas are for the OpenAPI document; a test holds the responses to them.
  app.setSerializerCompiler(() => (data) => JSON.stringify(data));

  app.setErrorHandler<FastifyError | IngotError>(async (thrown, request, reply) => {
    const error = asIngotError(thrown, request.id);
    if (error.code === 'internal')
      request.log.error({ err: thrown, url: request.routeOptions.url }, 'a request failed');
    if (error.code === 'unauthenticated') reply.header('www-authenticate', 'Bearer');
    if (error.code === 'too_large' && !request.raw.complete) await discardBody(request.raw);
    return reply.code(STATUS[error.code]).type('application/json').send(error.toJSON());
  });
  app.setNotFoundHandler((request) => {
    throw new IngotError('not_found', `there is no route ${request.method} ${request.url.split('?')[0]}`);
  });

  // Requests under way may finish, but a long download or a kept-alive connection must not hold up a stop.
  app.addHook('preClose', async () => {
    const idle = setInterval(() => app.server.closeIdleConnections(), 10).unref();
    const all = setTimeout(() => app.server.closeAllConnections(), SHUTDOWN_GRACE_MS).unref();
    app.server.once('close', () => {
      clearInterval(idle);
      clearTimeout(all);
    });
  });
  return app;
}
