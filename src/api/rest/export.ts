import { z } from 'zod';
import type { Database } from '../../db/database.ts';
import { flag } from '../../protocol/scalars.ts';
import type { Kind } from '../../records/kind.ts';
import { listRecords } from '../../records/store.ts';
import type { IngotRecord } from '../../schema/record.ts';
import { type Api, responds } from './api.ts';
import { sendLines } from './stream.ts';

const AT_ONCE = 500;

/** Oldest first where age matters, so that applying them gives the same order. */
async function* allRecords(db: Database, kinds: Kind[]): AsyncGenerator<IngotRecord> {
  for (const kind of kinds) {
    const rows = await db.query<{ id: string }>(
      `select id from ${kind.table} order by ${kind.newestFirst ? 'seq' : 'name'}`,
    );
    for (let start = 0; start < rows.length; start += AT_ONCE) {
      const ids = rows.slice(start, start + AT_ONCE).map(({ id }) => id);
      const { items } = await listRecords(db, kind, { ids, limit: AT_ONCE });
      yield* kind.newestFirst ? items.reverse() : items;
    }
  }
}

export function exportRoute(api: Api, db: Database, kinds: Kind[]): void {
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
    ({ query, caller }, reply) =>
      sendLines(reply, () =>
        allRecords(
          db,
          kinds
            .filter(({ table }) => query.workflows || table !== 'workflows')
            // A template without its text could not be applied.
            .filter(({ table }) => caller.role !== 'viewer' || table !== 'templates'),
        ),
      ),
  );
}
