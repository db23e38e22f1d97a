import { z } from 'zod';
import type { Database } from '../../db/database.ts';
import { flag, integer } from '../../protocol/scalars.ts';
import { once } from '../../records/idempotency.ts';
import { getRecord, requireRow } from '../../records/store.ts';
import { IngotError } from '../../schema/errors.ts';
import { eventSchema, recordSchema } from '../../schema/record.ts';
import { logEntrySchema, retryRequest, workflowSchema } from '../../schema/workflow.ts';
import { confirmWorkflow } from '../../workflows/confirm.ts';
import type { Engine } from '../../workflows/engine.ts';
import { readEvents } from '../../workflows/events.ts';
import type { WorkflowKind } from '../../workflows/kind.ts';
import { readLogs } from '../../workflows/output.ts';
import { retryWorkflow } from '../../workflows/retry.ts';
import { cancel } from '../../workflows/state/control.ts';
import { type Api, idempotencyOf, nameParams as params, responds } from './api.ts';
import { forOperators } from './guard.ts';
import { sendLines } from './stream.ts';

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
