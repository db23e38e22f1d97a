import { z } from 'zod';
import { flag, integer } from '../../contract/protocol/scalars.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { previewSchema } from '../../contract/schema/preview.ts';
import { eventSchema, recordSchema } from '../../contract/schema/record.ts';
import { logEntrySchema, renderRequest, retryRequest, workflowSchema } from '../../contract/schema/workflow.ts';
import { forOperators } from '../../platform/access/guard.ts';
import { type Api, nameParams as params, responds } from '../../platform/http/api.ts';
import { sendLines } from '../../platform/http/stream.ts';
import { getRecord, requireRow } from '../../platform/records/store.ts';
import { verbRoutes } from '../../platform/records/verb-route.ts';
import { templateKind } from '../templates/index.ts';
import { confirmWorkflow } from './confirm.ts';
import type { Engine } from './engine.ts';
import { readEvents } from './events.ts';
import { workflowKind } from './kind.ts';
import { readLogs } from './output.ts';
import type { Planning } from './planning.ts';
import { previewWorkflow } from './preview.ts';
import { retryWorkflow } from './retry.ts';
import { cancel } from './state/control.ts';

export function workflowRoutes(api: Api, planning: Planning, engine: Engine): void {
  const kind = workflowKind(planning);
  const tags = ['workflows'];
  const response = responds(recordSchema(workflowSchema));
  const follow = flag.optional().describe('Go on until the workflow has ended.');

  api.post(
    '/workflows/:name/cancel',
    { schema: { tags, summary: 'Stop a workflow and disarm its netboot', params, response } },
    async (request) => {
      const { id, name } = await requireRow(request.db, kind, request.params.name);
      await engine.change(id, cancel);
      const record = await getRecord(request.db, kind, id);
      const { state } = record.status;
      if (state !== 'cancelled')
        throw new IngotError('conflict', `${name} had already ended as "${state}", so nothing was cancelled`);
      return record;
    },
  );

  const verb = verbRoutes(api, kind, undefined);
  verb(
    'retry',
    'Run a workflow again that did not succeed',
    (tx, _, row, body) => retryWorkflow(tx, row, body),
    retryRequest,
  );
  verb('confirm', 'Let a workflow cut the power of a machine that is running', (tx, _, row) =>
    confirmWorkflow(tx, row),
  );

  api.post(
    '/templates/:name/render',
    {
      config: { audited: false },
      schema: {
        tags: ['templates'],
        summary: 'Show what a workflow would run, and store nothing',
        params,
        body: renderRequest,
        response: responds(previewSchema),
      },
    },
    async ({ db, params, body }) =>
      previewWorkflow(db, (await requireRow(db, templateKind, params.name)).id, body, planning),
  );

  const logQuery = z.strictObject({
    follow,
    after: z.string().optional().describe('The `cursor` of the last entry that the reader has.'),
  });
  api.get(
    '/workflows/:name/logs',
    {
      // A script may print its parameters, or a token that it has made.
      config: forOperators,
      schema: {
        tags,
        summary: "The attempts' output, as JSON lines",
        params,
        querystring: logQuery,
        response: responds(logEntrySchema),
      },
    },
    async (request, reply) => {
      const { id } = await requireRow(request.db, kind, request.params.name);
      return sendLines(reply, (signal) => readLogs(request.db, id, request.query, signal));
    },
  );

  const eventQuery = z.strictObject({
    follow,
    after: integer(0, Number.MAX_SAFE_INTEGER).optional().describe('The id of the last event that the reader has.'),
  });
  api.get(
    '/workflows/:name/events',
    {
      schema: {
        tags,
        summary: "A workflow's events, as JSON lines",
        params,
        querystring: eventQuery,
        response: responds(eventSchema),
      },
    },
    async (request, reply) => {
      const { id } = await requireRow(request.db, kind, request.params.name);
      return sendLines(reply, (signal) => readEvents(request.db, id, request.query, signal));
    },
  );
}
