import type { ServerResponse } from 'node:http';
import type { FastifyContextConfig, FastifyInstance } from 'fastify';
import { hasRole, type Role } from '../../contract/schema/access.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { controller } from '../controller/controller.ts';
import { type Database, withScope } from '../db/database.ts';
import { maskForCaller } from '../http/viewers.ts';
import type { Log } from '../system/log.ts';
import { authenticate, type Caller, stillValid, TOKEN_TOPIC } from './tokens.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The lowest role that may call the route. By default `viewer` for a GET, and otherwise `operator`. */
    role?: Role | 'anyone';
  }
  interface FastifyRequest {
    /** Unset on a route that anyone may call. */
    caller: Caller;
  }
}

const MAX_OPEN_PER_TOKEN = 10_000;
const RECHECK_MS = 5000;

export const isReading = (method: string): boolean => method === 'GET' || method === 'HEAD';

export function roleFor(method: string, config: FastifyContextConfig | undefined): Role | 'anyone' {
  return config?.role ?? (isReading(method) ? 'viewer' : 'operator');
}

/** Limits each token's open requests, and closes them when it is revoked or expires. A watch may last for days. */
function trackOpenRequests(
  api: FastifyInstance,
  db: Database,
  log: Log,
): (caller: Caller, response: ServerResponse) => void {
  const byToken = new Map<string, Set<ServerResponse>>();
  const recheck = async (): Promise<void> => {
    const ids = [...byToken.keys()];
    const valid = ids.length > 0 ? await stillValid(db, ids) : new Set();
    for (const id of ids.filter((each) => !valid.has(each)))
      for (const response of byToken.get(id) ?? [])
        if (response.headersSent && !response.writableEnded) response.destroy();
  };
  const name = "close revoked tokens' requests";
  const stop = controller({ name, everyMs: RECHECK_MS, topics: [TOKEN_TOPIC], run: recheck }, log, db.notifications);
  api.addHook('onClose', () => stop());

  return ({ id, name }, response) => {
    if (response.closed) return;
    const open = byToken.get(id) ?? new Set();
    if (open.size >= MAX_OPEN_PER_TOKEN)
      throw new IngotError('rate_limited', `the token "${name}" has ${open.size} requests open. Close some watches`);
    byToken.set(id, open.add(response));
    response.once('close', () => {
      open.delete(response);
      if (open.size === 0) byToken.delete(id);
    });
  };
}

/** Requires a token and a role on every route of `api`. The returned function lists a role's routes. */
export function guardRoutes(
  api: FastifyInstance,
  db: Database,
  log: Log,
  addAuditHooks: () => void,
): (role: Role) => string[] {
  const routes: [route: string, role: Role][] = [];
  api.addHook('onRoute', (route) => {
    for (const method of [route.method].flat().filter((each) => each !== 'HEAD')) {
      const role = roleFor(method, route.config);
      const described = role === 'anyone' ? { security: [] } : { 'x-role': role };
      route.schema = { ...route.schema, ...described };
      const path = route.url.replace(/^\/api\/v1/, '').replace(/:(\w+)/g, '{$1}');
      if (role !== 'anyone') routes.push([`${method} ${path}`, role]);
    }
  });

  const track = trackOpenRequests(api, db, log);
  api.decorateRequest('caller').decorateRequest('db');
  const anonymous = withScope(db, { role: 'viewer' });
  api.addHook('onRequest', async (request, reply) => {
    request.db = anonymous;
    if (request.routeOptions.config.role === 'anyone') return;
    const caller = await authenticate(db, request.headers.authorization);
    Object.assign(request, { caller, db: withScope(db, { actor: caller.name, role: caller.role }) });
    track(caller, reply.raw);
  });
  // This comes before the check of the role, so that the audit log has refused attempts too.
  addAuditHooks();
  api.addHook('onRequest', async ({ caller, method, routeOptions }) => {
    const needed = roleFor(method, routeOptions.config);
    if (needed === 'anyone' || hasRole(caller.role, needed)) return;
    throw new IngotError(
      'forbidden',
      `this takes the role ${needed}, and the token "${caller.name}" has the role ${caller.role}. Ask an admin for another token`,
    );
  });
  api.addHook('preSerialization', async (request, _, payload) => maskForCaller(request, payload));
  return (role) => routes.filter(([, needed]) => hasRole(role, needed)).map(([route]) => route);
}
