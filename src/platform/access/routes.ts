import { z } from 'zod';
import { integer } from '../../contract/protocol/scalars.ts';
import {
  auditEntrySchema,
  type Identity,
  identitySchema,
  issuedTokenSchema,
  type Role,
  signInCodeSchema,
  tokenRequest,
  tokenSchema,
} from '../../contract/schema/access.ts';
import { errorSchema } from '../../contract/schema/errors.ts';
import { type Api, responds } from '../http/api.ts';
import type { AuditLog } from './audit.ts';
import {
  type Caller,
  createSignInCode,
  createToken,
  endSession,
  listTokens,
  revokeToken,
  startSession,
} from './tokens.ts';

const tags = ['access'];
const admin = { role: 'admin' } as const;
const viewer = { role: 'viewer', audited: true } as const;

function tokenRoutes(api: Api): void {
  api.get(
    '/tokens',
    {
      config: admin,
      schema: { tags, summary: 'List tokens', response: responds(z.object({ items: z.array(tokenSchema) })) },
    },
    async ({ db }) => ({ items: await listTokens(db) }),
  );
  api.post(
    '/tokens',
    {
      config: admin,
      schema: {
        tags,
        summary: 'Create a token',
        body: tokenRequest,
        response: { 201: issuedTokenSchema, default: errorSchema },
      },
    },
    async ({ db, caller, body }, reply) => reply.code(201).send(await createToken(db, caller, body)),
  );
  api.delete(
    '/tokens/:name',
    {
      config: admin,
      schema: {
        tags,
        summary: 'Revoke a token',
        params: z.object({ name: z.string() }),
        response: responds(tokenSchema),
      },
    },
    ({ db, params }) => revokeToken(db, params.name),
  );
}

function auditRoute(api: Api, audit: AuditLog): void {
  const time = z.union([z.iso.datetime({ offset: true }), z.iso.date()], 'must be a time such as 2026-01-31T09:00:00Z');
  const querystring = z.strictObject({
    actor: z.string().optional().describe("A token's name."),
    kind: z.string().optional().describe('Requests that touched a record of this kind, such as `Hardware`.'),
    name: z.string().optional().describe('Requests that touched a record of this name.'),
    since: time.optional(),
    until: time.optional(),
    after: integer(0, Number.MAX_SAFE_INTEGER).optional().describe('The `next` of the page before.'),
    limit: integer(1, 1000).default(100),
  });
  const response = responds(z.object({ items: z.array(auditEntrySchema), next: z.string().optional() }));
  api.get(
    '/audit',
    { config: admin, schema: { tags, summary: 'List who changed what, newest first', querystring, response } },
    async ({ query }) => {
      await audit.idle();
      return audit.list(query);
    },
  );
}

export function accessRoutes(api: Api, audit: AuditLog, routesOf: (role: Role) => string[]): void {
  const identity = ({ name, role, session, expiresAt }: Caller): Identity => ({
    name,
    role,
    session,
    expiresAt: expiresAt?.toISOString(),
    may: routesOf(role),
  });
  api.get(
    '/whoami',
    { schema: { tags, summary: 'Say who the caller is and what it may do', response: responds(identitySchema) } },
    async ({ caller }) => identity(caller),
  );
  api.post(
    '/sign-in-codes',
    {
      config: viewer,
      schema: {
        tags,
        summary: 'Create a code that works once, within 15 minutes',
        response: responds(signInCodeSchema),
      },
    },
    ({ db, caller }) => createSignInCode(db, caller),
  );
  api.post(
    '/session',
    {
      config: { role: 'anyone' },
      bodyLimit: 1024,
      schema: {
        tags,
        summary: "Trade a sign-in code for a token that has its maker's role and lasts 12 hours",
        body: z.strictObject({ code: z.string().default('') }),
        response: responds(identitySchema.extend({ token: z.string() })),
      },
    },
    async ({ db, body }) => {
      const { token, caller } = await startSession(db, body.code);
      return { ...identity(caller), token };
    },
  );
  api.delete(
    '/session',
    {
      config: viewer,
      schema: { tags, summary: "End the caller's session, if it is one", response: responds(z.object({})) },
    },
    ({ db, caller }) => endSession(db, caller).then(() => ({})),
  );
  tokenRoutes(api);
  auditRoute(api, audit);
}
