import { randomUUID } from 'node:crypto';
import Fastify, {
  type FastifyBaseLogger,
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifySchemaCompiler,
} from 'fastify';
import type { z } from 'zod';
import { HTTP_STATUS, IngotError, messageOf, refusal } from '../../contract/schema/errors.ts';
import { validate } from '../../contract/schema/validate.ts';
import { refuseYamlBomb } from '../../contract/schema/yaml.ts';
import type { Log } from '../system/log.ts';
import { bodyReader, discardBody } from './body.ts';
import { rateLimiter } from './rate-limit.ts';
import { dropStalledClients } from './stalls.ts';
import type { TlsFiles } from './tls.ts';

const SHUTDOWN_GRACE_MS = 5000;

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
  if (error.statusCode && error.statusCode < 500) return new IngotError('invalid', error.message);
  return new IngotError('internal', `the server failed; its log has the cause under the request id ${requestId}`);
}

export function parseJson(body: Buffer | undefined): unknown {
  let value: unknown;
  try {
    value = JSON.parse(body?.length ? body.toString() : '{}');
  } catch (error) {
    // V8 quotes the text around the fault, which may be a password.
    throw new IngotError('invalid', `the body is not JSON: ${messageOf(error).replace(/, (\.\.\.)?".*/s, '')}`);
  }
  refuseYamlBomb(value);
  return value;
}

const buildValidator =
  (): FastifySchemaCompiler<z.ZodType> =>
  ({ schema, httpPart }) =>
  (data) => {
    try {
      const input =
        httpPart === 'body' && (data == null || Buffer.isBuffer(data)) ? parseJson(data ?? undefined) : data;
      const { value, problems } = validate(schema, input);
      return problems ? { error: refusal('invalid', problems) } : { value };
    } catch (error) {
      return { error: error as Error };
    }
  };

// Response schemas are only for the OpenAPI document. A test checks the responses against them.
const buildSerializer = () => () => JSON.stringify;

/** A fastify app that validates with zod, and whose errors all have one shape. Every body arrives as a Buffer. */
export function createHttpApp(log: Log, { bodyLimit, rateLimit, tls, behindProxy }: HttpOptions): FastifyInstance {
  const app = Fastify({
    // At `info` fastify would log every request, and each address that it listens on.
    loggerInstance: log.child({}, { level: log.level === 'info' ? 'warn' : log.level }) as FastifyBaseLogger,
    bodyLimit,
    ...(tls && ({ https: tls } as object)),
    trustProxy: (_, hop) => behindProxy === true && hop === 0,
    genReqId: ({ headers: { 'x-request-id': given } }) =>
      typeof given === 'string' && /^[\w.-]{1,64}$/.test(given) ? given : randomUUID(),
    // With these, fastify does not load ajv and fast-json-stringify, which would cost 45 ms of each start.
    schemaController: { compilersFactory: { buildValidator, buildSerializer } as never },
    routerOptions: { maxParamLength: 1000, ignoreTrailingSlash: true },
    frameworkErrors: (error, { id }, reply) =>
      void (reply as FastifyReply).code(400).send(asIngotError(error, id).toJSON()),
  });
  dropStalledClients(app.server);
  const isAllowed = rateLimiter(rateLimit);
  app.addHook('onRequest', ({ id, ip }, reply, done) => {
    reply.raw.setHeader('x-request-id', id);
    if (isAllowed(ip)) return done();
    reply.header('retry-after', 1);
    done(
      new IngotError(
        'rate_limited',
        `${ip} makes more than ${rateLimit} requests a second. Slow down, or raise --rate-limit`,
      ),
    );
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', bodyReader());

  app.setErrorHandler<FastifyError | IngotError>(async (thrown, request, reply) => {
    const error = asIngotError(thrown, request.id);
    if (error.code === 'internal')
      request.log.error({ err: thrown, url: request.routeOptions.url }, 'a request failed');
    if (error.code === 'unauthenticated') reply.header('www-authenticate', 'Bearer');
    if (error.code === 'too_large' && !request.raw.complete) await discardBody(request.raw);
    return reply.code(HTTP_STATUS[error.code]).type('application/json').send(error.toJSON());
  });
  app.setNotFoundHandler((request) => {
    throw new IngotError('not_found', `there is no route ${request.method} ${request.url.split('?')[0]}`);
  });

  // Requests under way may finish, but a long download or a kept-alive connection must not delay a stop.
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
