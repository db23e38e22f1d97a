import type { FastifyInstance } from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import type { Database } from '../../platform/db/database.ts';
import type { Engine } from './engine.ts';
import { reportFirstBoot } from './first-boot.ts';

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
