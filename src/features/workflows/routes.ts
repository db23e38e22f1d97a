import { z } from 'zod';
import { flag, integer } from '../../contract/protocol/scalars.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { eventSchema, recordSchema } from '../../contract/schema/record.ts';
import { logEntrySchema, retryRequest, workflowSchema } from '../../contract/schema/workflow.ts';
import { forOperators } from '../../platform/access/guard.ts';
import type { Database } from '../../platform/db/database.ts';
import { type Api, idempotencyOf, nameParams as params, responds } from '../../platform/http/api.ts';
import { sendLines } from '../../platform/http/stream.ts';
import { once } from '../../platform/records/idempotency.ts';
import { getRecord, requireRow } from '../../platform/records/store.ts';
import { confirmWorkflow } from './confirm.ts';
import type { Engine } from './engine.ts';
import { readEvents } from './events.ts';
import type { WorkflowKind } from './kind.ts';
import { readLogs } from './output.ts';
import { retryWorkflow } from './retry.ts';
import { cancel } from './state/control.ts';

export function workflowRoutes(api: Api, db: Database, kind: WorkflowKind, engine: Engine): void {
  const tags = ['workflows'];
  const response = responds(recordSchema(workflowSchema));
  const follow = flag.optional().describe('Go on until the workflow has ended.');

  api.post(
    '/workflows/:name/cancel',
    { schema: { tags, summary: 'Stop a workflow and disarm its netboot', params, response } },
    async (request) => {
      const { id, name } = await requireRow(db, kind, request.params.name);
      await engine.change(id, cancel);
      const record = await getRecord(db, kind, id);
      const { state } = record.status;
      if (state !== 'cancelled')
        throw new IngotError('conflict', `${name} had already ended as "${state}", so nothing was cancelled`);
      return record;
    },
  );

  api.post(
    '/workflows/:name/retry',
    { schema: { tags, summary: 'Run a workflow again that did not succeed', params, body: retryRequest, response } },
    async (request) => {
      const row = await requireRow(db, kind, request.params.name);
      await db.transaction((tx) =>
        once(tx, idempotencyOf(request), async () => {
          await retryWorkflow(tx, row, request.body);
          if (request.body.reinstall) await confirmWorkflow(tx, row, request.caller.name);
          return true;
        }),
      );
      return getRecord(db, kind, row.id);
    },
  );

  api.post(
    '/workflows/:name/confirm',
    { schema: { tags, summary: 'Let a workflow cut the power of a machine that is running', params, response } },
    async (request) => {
      const row = await requireRow(db, kind, request.params.name);
      await db.transaction((tx) => confirmWorkflow(tx, row, request.caller.name));
      return getRecord(db, kind, row.id);
    },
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
      const { id } = await requireRow(db, kind, request.params.name);
      return sendLines(reply, (signal) => readLogs(db, id, request.query, signal));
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
      const { id } = await requireRow(db, kind, request.params.name);
      return sendLines(reply, (signal) => readEvents(db, id, request.query, signal));
    },
  );
}
