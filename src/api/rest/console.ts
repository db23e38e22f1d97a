import { z } from 'zod';
import type { Database } from '../../db/database.ts';
import { watchOverview } from '../../fleet/overview.ts';
import type { Kind } from '../../records/kind.ts';
import { applyResultSchema } from '../../schema/apply.ts';
import { overviewSchema } from '../../schema/overview.ts';
import { previewSchema } from '../../schema/preview.ts';
import { renderRequest } from '../../schema/workflow.ts';
import { checkDraft, previewDraft } from '../../workflows/draft.ts';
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
}
