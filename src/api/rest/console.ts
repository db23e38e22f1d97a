import { z } from 'zod';
import type { Database } from '../../db/database.ts';
import { watchOverview } from '../../fleet/overview.ts';
import type { Kind } from '../../records/kind.ts';
import { getRecord } from '../../records/store.ts';
import { applyResultSchema } from '../../schema/apply.ts';
import { overviewSchema } from '../../schema/overview.ts';
import { previewSchema } from '../../schema/preview.ts';
import { recordSchema } from '../../schema/record.ts';
import { templateSchema } from '../../schema/template.ts';
import { renderRequest } from '../../schema/workflow.ts';
import { templateKind } from '../../templates/kind.ts';
import { checkDraft, previewDraft, saveDraft } from '../../workflows/draft.ts';
import type { Planning } from '../../workflows/planning.ts';
import { type Api, responds } from './api.ts';
import { sendLines } from './stream.ts';

/** What the console needs beyond the routes that the CLI uses. */
export function consoleRoutes(api: Api, db: Database, kinds: Kind[], planning: Planning): void {
  const names = kinds.map(({ schema }) => schema.kind);
  api.get(
    '/overview',
    {
      schema: {
        tags: ['hardware'],
        summary: 'A summary of every machine, and then each change, as JSON lines',
        description: 'A line comes every few seconds at least. When the stream ends, open it again and start over.',
        response: responds(overviewSchema),
      },
    },
    (_, reply) => sendLines(reply, (signal) => watchOverview(db, names, signal)),
  );

  // An editor calls these two at every pause in the typing, so they stay out of the audit log.
  const config = { audited: false };
  const draft = z.string().describe('A Template record, as YAML.');
  api.post(
    '/templates/check',
    {
      config,
      schema: {
        tags: ['templates'],
        summary: 'Check a template that is not saved, and store nothing',
        body: z.strictObject({ draft, replaces: z.string().optional().describe('Its name, unless it is new.') }),
        response: responds(applyResultSchema),
      },
    },
    ({ body: { draft, replaces } }) =>
      checkDraft(db, draft, planning, { name: replaces, only: replaces ? 'update' : 'create' }),
  );
  api.post(
    '/templates/preview',
    {
      config,
      schema: {
        tags: ['templates'],
        summary: 'Show what a template that is not saved would run, and store nothing',
        body: renderRequest.omit({ templateRevision: true }).extend({ draft }),
        response: responds(previewSchema),
      },
    },
    ({ body: { draft, ...request } }) => previewDraft(db, draft, request, planning),
  );

  const base = z.strictObject({ name: z.string(), id: z.string(), revision: z.int() });
  api.post(
    '/templates/save',
    {
      schema: {
        tags: ['templates'],
        summary: 'Store a template from an editor, unless someone else has changed it',
        body: z.strictObject({
          draft,
          replaces: base.optional().describe('The template as the editor opened it, unless it is new.'),
        }),
        response: responds(recordSchema(templateSchema)),
      },
    },
    async ({ body, caller }) =>
      getRecord(db, templateKind, await saveDraft(db, body.draft, body.replaces, planning, caller.name)),
  );
}
