import type { FastifyInstance } from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { bearerToken, sameSecret } from '../../platform/http/bearer.ts';
import { isUuid } from '../../platform/records/store.ts';
import { storable } from '../agents/index.ts';
import type { Engine } from './engine.ts';
import { firstBootReported } from './state/control.ts';

const schema = {
  params: z.object({ workflowId: z.string(), worker: z.string() }),
  body: z.object({ errors: z.array(z.string()).max(20).default([]) }),
};

const TOKEN = "select secrets->'reportTokens'->>$2::text as token from workflows where id = $1";

/** Takes the report of a newly installed system, which authenticates with the token from its seed. */
export function firstBootRoute(boot: FastifyInstance, db: Queryable, engine: Engine): void {
  const typed = boot.withTypeProvider<ZodTypeProvider>();
  typed.post('/first-boot/:workflowId/:worker', { schema }, async ({ params, body, headers }, reply) => {
    const { workflowId, worker } = params;
    const [row] = isUuid(workflowId) ? await db.query<{ token: string | null }>(TOKEN, [workflowId, worker]) : [];
    if (!row?.token || !sameSecret(bearerToken(headers.authorization) ?? '', row.token))
      throw new IngotError('unauthenticated', 'this token belongs to no installation');
    const errors = body.errors.map((error) => storable(error, 1000));
    await engine.change(workflowId, (run) => firstBootReported(run, worker, errors));
    return reply.code(204).send();
  });
}
