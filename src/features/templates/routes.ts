import { z } from 'zod';
import { timestamp } from '../../contract/schema/record.ts';
import { parameterName, parameterValues, templateSchema } from '../../contract/schema/template.ts';
import { forOperators } from '../../platform/access/guard.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { type Api, nameParams, responds } from '../../platform/http/api.ts';
import { requireRow } from '../../platform/records/store.ts';
import { lockDefaults, setDefaultParameters, shownDefaults, unsetDefaultParameter } from './defaults.ts';
import { listRevisions, templateKind } from './kind.ts';

/** `requireUnused` refuses the removal of a default that unfinished work reads. */
export function templateRoutes(api: Api, requireUnused: (tx: Transaction, name: string) => Promise<void>): void {
  const tags = ['templates'];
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
    async ({ db, params }) => ({
      items: await listRevisions(db, (await requireRow(db, templateKind, params.name)).id),
    }),
  );

  const response = responds(parameterValues);
  api.get(
    '/defaults',
    { config: forOperators, schema: { tags, summary: 'Get the site-wide default parameters', response } },
    ({ db }) => shownDefaults(db),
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
    async ({ db, body }) => {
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
    async ({ db, params }) => {
      await db.transaction(async (tx) => {
        await lockDefaults(tx, [params.name], 'update');
        await requireUnused(tx, params.name);
        await unsetDefaultParameter(tx, params.name);
      });
      return shownDefaults(db);
    },
  );
}
