import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { BLOB_PATH, digest } from '../../contract/protocol/image.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { MachineCredentials } from '../agents/machine-credentials.ts';
import type { Blobs } from './blobs.ts';

/** An image may hold secrets, so a machine gets only the one that it is installing. */
export function imageBlobRoute(boot: FastifyInstance, blobs: Blobs, credentials: MachineCredentials): void {
  boot.get<{ Params: { digest: string } }>(
    `${BLOB_PATH}:digest`,
    { schema: { params: z.object({ digest }) } },
    async ({ params, headers, ip }, reply) => {
      const hardwareId = await credentials.verify(headers.authorization, ip);
      if (!(await blobs.isWantedBy(hardwareId, params.digest)))
        throw new IngotError('not_found', `this machine is installing no image that has ${params.digest}`);
      const { length, body } = await blobs.read(params.digest, headers['cache-control'] === 'no-cache');
      return reply.type('application/octet-stream').header('content-length', length).send(body);
    },
  );
}
