import type { FastifyInstance } from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Database, Queryable } from '../../platform/db/database.ts';
import { bearerToken, sameSecret } from '../../platform/http/bearer.ts';
import { isUuid } from '../../platform/records/store.ts';
import { storable } from '../agents/index.ts';
import type { Engine } from './engine.ts';
import { firstBootReported } from './state/control.ts';

export interface FirstBootReport {
  workflowId: string;
  worker: string;
  authorization: string | undefined;
  errors: string[];
}

/** Takes the report of a newly installed OS, which proves itself with the token from its vendor-data. */
export async function reportFirstBoot(
  db: Queryable,
  engine: Engine,
  { workflowId, worker, authorization, errors }: FirstBootReport,
): Promise<void> {
  const sql = "select secrets->'reportTokens'->>$2::text as token from workflows where id = $1";
  const [row] = isUuid(workflowId) ? await db.query<{ token: string | null }>(sql, [workflowId, worker]) : [];
  if (!row?.token || !sameSecret(bearerToken(authorization) ?? '', row.token)) {
    throw new IngotError('unauthenticated', 'this token belongs to no installation');
  }
  await engine.change(workflowId, (run) =>
    firstBootReported(
      run,
      worker,
      errors.map((error) => storable(error, 1000)),
    ),
  );
}

const schema = {
  params: z.object({ workflowId: z.string(), worker: z.string() }),
  body: z.object({ errors: z.array(z.string()).max(20).default([]) }),
};

export function firstBootRoute(boot: FastifyInstance, db: Database, engine: Engine): void {
  boot
    .withTypeProvider<ZodTypeProvider>()
    .post('/first-boot/:workflowId/:worker', { schema }, async ({ params, body, headers }, reply) => {
      await reportFirstBoot(db, engine, { ...params, ...body, authorization: headers.authorization });
      return reply.code(204).send();
    });
}
