import { z } from 'zod';
import type { Bmcs } from '../../bmc/bmcs.ts';
import type { Database } from '../../db/database.ts';
import { hardwareKind } from '../../hardware/kind.ts';
import { changeBmcPassword } from '../../lifecycle/bmc-password.ts';
import { checkBmc, requestPower } from '../../lifecycle/power/operator.ts';
import { listRequests } from '../../lifecycle/power/requests.ts';
import { once } from '../../records/idempotency.ts';
import { requireRow } from '../../records/store.ts';
import { bmcCheckSchema, checkOptions, passwordChange, powerOptions, powerRequestSchema } from '../../schema/bmc.ts';
import { type Api, idempotencyOf, nameParams as params, responds } from './api.ts';

export function powerRoutes(api: Api, db: Database, bmcs: Bmcs): void {
  const tags = ['hardware'];
  api.post(
    '/hardware/:name/power',
    {
      schema: {
        tags,
        summary: "Ask for a change of a machine's power",
        description: 'Answers at once. The request is carried out after any earlier ones; GET shows how it ends.',
        params,
        body: powerOptions,
        response: responds(powerRequestSchema),
      },
    },
    async (request) => {
      const { id } = await requireRow(db, hardwareKind, request.params.name);
      return db.transaction((tx) => once(tx, idempotencyOf(request), () => requestPower(tx, id, request.body)));
    },
  );

  const requests = z.object({ items: z.array(powerRequestSchema) });
  api.get(
    '/hardware/:name/power',
    {
      schema: {
        tags,
        summary: "Operators' last power requests for a machine, newest first",
        params,
        response: responds(requests),
      },
    },
    async (request) => ({
      items: await listRequests(db, (await requireRow(db, hardwareKind, request.params.name)).id),
    }),
  );

  api.post(
    '/hardware/:name/check-bmc',
    {
      schema: {
        tags,
        summary: "Log in to a machine's BMC and read its power state",
        params,
        body: checkOptions,
        response: responds(bmcCheckSchema),
      },
    },
    async (request) => checkBmc(bmcs, await requireRow(db, hardwareKind, request.params.name), request.body),
  );

  api.post(
    '/hardware/:name/change-bmc-password',
    {
      schema: {
        tags,
        summary: "Change the password on a machine's BMC, and store it once it works",
        params,
        body: passwordChange,
        response: responds(bmcCheckSchema),
      },
    },
    async ({ params, body }) =>
      changeBmcPassword(db, bmcs, await requireRow(db, hardwareKind, params.name), body.password),
  );
}
