import { z } from 'zod';
import { flag } from '../../contract/protocol/scalars.ts';
import type { IngotRecord } from '../../contract/schema/record.ts';
import type { Database } from '../db/database.ts';
import { type Api, responds } from '../http/api.ts';
import { sendLines } from '../http/stream.ts';
import type { Kind } from './kind.ts';
import { listRecords } from './store.ts';

const BATCH_SIZE = 500;

/** Oldest first where age matters, so that applying them gives the same order. */
async function* allRecords(db: Database, kinds: Kind[]): AsyncGenerator<IngotRecord> {
  for (const kind of kinds) {
    const rows = await db.query<{ id: string }>(
      `select id from ${kind.table} order by ${kind.newestFirst ? 'seq' : 'name'}`,
    );
    for (let start = 0; start < rows.length; start += BATCH_SIZE) {
      const ids = rows.slice(start, start + BATCH_SIZE).map(({ id }) => id);
      const { items } = await listRecords(db, kind, { ids, limit: BATCH_SIZE });
      yield* kind.newestFirst ? items.reverse() : items;
    }
  }
}

export function exportRoute(api: Api, kinds: Kind[]): void {
  const querystring = z.strictObject({ workflows: flag.default(true).describe('With false, they are left out.') });
  api.get(
    '/export',
    {
      schema: {
        tags: ['records'],
        summary: 'Every record of every kind, as JSON lines. A viewer gets no templates',
        querystring,
        response: responds(z.unknown()),
      },
    },
    ({ db, query }, reply) =>
      sendLines(reply, () =>
        allRecords(
          db,
          kinds
            .filter(({ schema }) => query.workflows || schema.kind !== 'Workflow')
            // A template without its text could not be applied.
            .filter(({ schema }) => db.scope.role !== 'viewer' || schema.kind !== 'Template'),
        ),
      ),
  );
}
