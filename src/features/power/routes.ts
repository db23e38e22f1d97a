import { z } from 'zod';
import { integer } from '../../contract/protocol/scalars.ts';
import {
  bmcCheckSchema,
  checkOptions,
  type PowerRequestView,
  powerOptions,
  powerRequestSchema,
  powerResultsSchema,
} from '../../contract/schema/bmc.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { powerAction } from '../../contract/schema/power.ts';
import { type Api, nameParams as params, responds, transact } from '../../platform/http/api.ts';
import { requireRow } from '../../platform/records/store.ts';
import { type Bmcs, checkBmc } from '../bmc/index.ts';
import { hardwareKind } from '../hardware/index.ts';
import { requestPower } from './operator.ts';
import { listRequests } from './requests.ts';
import { readResults } from './results.ts';

export function powerRoutes(api: Api, bmcs: Bmcs): void {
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
      transact(request, async (tx) => {
        const action = { ...request.body, hardware: [request.params.name] };
        const result = (await requestPower(tx, action, request.auditId)).items[0] as PowerRequestView;
        if (result.state === 'failed') throw new IngotError('conflict', result.message);
        return result;
      }),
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
    (request) => transact(request, (tx) => requestPower(tx, request.body, request.auditId)),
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
    ({ db, params }) => readResults(db, params.batch),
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
      items: await listRequests(request.db, (await requireRow(request.db, hardwareKind, request.params.name)).id),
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
    async (request) => checkBmc(bmcs, await requireRow(request.db, hardwareKind, request.params.name), request.body),
  );
}
