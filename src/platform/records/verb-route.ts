import type { z } from 'zod';
import { recordSchema } from '../../contract/schema/record.ts';
import type { Transaction } from '../db/database.ts';
import { type Api, nameParams, responds, transact } from '../http/api.ts';
import type { Kind, Row } from './kind.ts';
import { getRecord, requireRow } from './store.ts';

type Verb<Context, Row, Body> = (tx: Transaction, context: Context, row: Row, body: Body) => Promise<void>;

/**
 * Gives a function that adds `POST /PLURAL/:name/VERB`. The verb is given the locked record, and the answer is the
 * record as it is afterwards.
 */
export function verbRoutes<Spec, Stored, Context>(
  api: Api,
  kind: Kind<Spec, unknown, Stored>,
  context: Context,
): <Body>(name: string, summary: string, verb: Verb<Context, Row<Spec, Stored>, Body>, body?: z.ZodType<Body>) => void {
  const { plural } = kind.schema;
  const common = { tags: [plural], params: nameParams, response: responds(recordSchema(kind.schema)) };
  return (name, summary, verb, body) => {
    api.post(`/${plural}/:name/${name}`, { schema: { ...common, summary, ...(body && { body }) } }, async (request) => {
      const id = await transact(request, async (tx) => {
        const row = await requireRow(tx, kind, request.params.name, { lock: true });
        await verb(tx, context, row, request.body as never);
        return row.id;
      });
      return getRecord(request.db, kind, id);
    });
  };
}
