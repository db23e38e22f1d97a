import { z } from 'zod';
import { integer } from '../../contract/protocol/scalars.ts';
import {
  type BmcCheck,
  bmcCheckSchema,
  checkOptions,
  type PowerRequestView,
  passwordChange,
  powerOptions,
  powerRequestSchema,
  powerResultsSchema,
} from '../../contract/schema/bmc.ts';
import { formatProblem, IngotError } from '../../contract/schema/errors.ts';
import { powerAction } from '../../contract/schema/power.ts';
import type { Database } from '../../platform/db/database.ts';
import { type Api, idempotencyOf, nameParams as params, responds } from '../../platform/http/api.ts';
import { once } from '../../platform/records/idempotency.ts';
import { requireRow } from '../../platform/records/store.ts';
import type { Bmcs } from '../bmc/bmcs.ts';
import { unconfirmedBmc } from '../bmc/rules.ts';
import { hardwareKind } from '../hardware/kind.ts';
import { changeBmcPassword } from '../lifecycle/bmc-password.ts';
import { checkBmc, requestPower } from './operator.ts';
import { listRequests } from './requests.ts';
import { readResults } from './results.ts';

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
    (request) =>
      db.transaction((tx) =>
        once(tx, idempotencyOf(request), async () => {
          const action = { ...request.body, hardware: [request.params.name] };
          const result = (await requestPower(tx, action, request.auditId)).items[0] as PowerRequestView;
          if (result.state === 'failed') throw new IngotError('conflict', result.message);
          return result;
        }),
      ),
  );

  api.post(
    '/hardware/power',
    {
      schema: {
        tags,
        summary: "Ask for a change of several machines' power",
        description:
          'Answers at once, with a result for each machine. One that refuses has failed, and the others go on.',
        body: powerAction,
        response: responds(powerResultsSchema),
      },
    },
    (request) =>
      db.transaction((tx) => once(tx, idempotencyOf(request), () => requestPower(tx, request.body, request.auditId))),
  );

  api.get(
    '/power-batches/:batch',
    {
      schema: {
        tags,
        summary: "Each machine's result of one power action",
        params: z.object({ batch: integer(1, Number.MAX_SAFE_INTEGER) }),
        response: responds(powerResultsSchema),
      },
    },
    ({ params }) => readResults(db, params.batch),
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
    async ({ params, body, caller }): Promise<BmcCheck> => {
      const machine = await requireRow(db, hardwareKind, params.name);
      const doubt = unconfirmedBmc(machine, bmcs.settings.allowed);
      if (!doubt) return changeBmcPassword(db, bmcs, machine, body.password, caller);
      const { name, spec } = machine;
      return { name, address: spec.bmc?.address, result: 'refused', power: 'unknown', message: formatProblem(doubt) };
    },
  );
}
