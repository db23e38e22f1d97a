import { z } from 'zod';
import { previewSchema } from '../../contract/schema/preview.ts';
import { timestamp } from '../../contract/schema/record.ts';
import { parameterName, parameterValues, templateSchema } from '../../contract/schema/template.ts';
import { renderRequest } from '../../contract/schema/workflow.ts';
import { forOperators } from '../../platform/access/guard.ts';
import type { Database } from '../../platform/db/database.ts';
import { type Api, nameParams, responds } from '../../platform/http/api.ts';
import { requireRow } from '../../platform/records/store.ts';
import type { DeletionGuard } from '../jobs/deletion.ts';
import type { Planning } from '../workflows/planning.ts';
import { previewWorkflow } from '../workflows/preview.ts';
import { lockDefaultParameter, setDefaultParameters, shownDefaults, unsetDefaultParameter } from './defaults.ts';
import { listRevisions, templateKind } from './kind.ts';

export function templateRoutes(api: Api, db: Database, planning: Planning, deletions: DeletionGuard): void {
  const tags = ['templates'];
  api.post(
    '/templates/:name/render',
    {
      config: { audited: false },
      schema: {
        tags,
        summary: 'Show what a workflow would run, and store nothing',
        params: nameParams,
        body: renderRequest,
        response: responds(previewSchema),
      },
    },
    async ({ params, body }) =>
      previewWorkflow(db, (await requireRow(db, templateKind, params.name)).id, body, planning),
  );

  const revisions = z.object({
    items: z.array(z.object({ revision: z.number(), createdAt: timestamp, spec: templateSchema.spec })),
  });
  api.get(
    '/templates/:name/revisions',
    {
      config: forOperators,
      schema: {
        tags,
        summary: "List a template's revisions, newest first",
        params: nameParams,
        response: responds(revisions),
      },
    },
    async ({ params }) => ({ items: await listRevisions(db, (await requireRow(db, templateKind, params.name)).id) }),
  );

  const response = responds(parameterValues);
  api.get(
    '/defaults',
    { config: forOperators, schema: { tags, summary: 'Get the site-wide default parameters', response } },
    () => shownDefaults(db),
  );
  api.patch(
    '/defaults',
    {
      schema: {
        tags,
        summary: 'Set site-wide default parameters',
        body: z.record(parameterName, z.unknown()),
        response,
      },
    },
    async ({ body }) => {
      await db.transaction((tx) => setDefaultParameters(tx, body));
      return shownDefaults(db);
    },
  );
  api.delete(
    '/defaults/:name',
    {
      schema: {
        tags,
        summary: 'Remove a site-wide default parameter',
        params: z.object({ name: z.string() }),
        response,
      },
    },
    async ({ params }) => {
      await db.transaction(async (tx) => {
        await lockDefaultParameter(tx, params.name);
        await deletions.requireUnneeded(tx, { kind: 'default', name: params.name });
        await unsetDefaultParameter(tx, params.name);
      });
      return shownDefaults(db);
    },
  );
}
