// The history of erasures. A trigger copies each one from its machine's status, and nothing deletes it.

import { z } from 'zod';
import { integer } from '../../contract/protocol/scalars.ts';
import { type ErasureRecord, erasureRecordSchema } from '../../contract/schema/erasure-record.ts';
import type { Page } from '../../contract/schema/record.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Api } from '../../platform/http/api.ts';
import { pageLimit, pageOf, routes } from '../../platform/http/route.ts';
import { findRow, isUuid } from '../../platform/records/store.ts';
import { hardwareKind } from './kind.ts';

const erasureQuery = z.strictObject({
  hardware: z.string().optional().describe('A name or id, also of a machine that has been renamed or deleted.'),
  serial: z.string().min(1).optional().describe("A disk's serial or WWN."),
  after: integer(0, Number.MAX_SAFE_INTEGER).optional().describe('The `next` of the page before.'),
  limit: pageLimit,
});

type StoredErasure = { id: string; hardware: string; hardwareId: string; erasure: ErasureRecord };

export async function listErasures(
  db: Queryable,
  { hardware, serial, after = 0, limit }: z.output<typeof erasureQuery>,
): Promise<Page<ErasureRecord>> {
  const machine = hardware === undefined ? undefined : await findRow(db, hardwareKind, hardware);
  const id = machine?.id ?? (hardware && isUuid(hardware) ? hardware : undefined);
  // With a filter, `+ 0` keeps the planner from walking the whole history in order to find a few.
  const order = (hardware ?? serial) === undefined ? 'id' : 'id + 0';
  const rows = await db.query<StoredErasure>(
    `select id, hardware, hardware_id as "hardwareId", erasure from erasures
     where ($1::text is null or hardware = $1 or hardware_id = $2)
       and ($3::text is null or erasure->>'serial' = $3 or erasure->>'wwn' = $3) and id > $4 order by ${order} limit $5`,
    [hardware, id, serial, after, limit + 1],
  );
  const items = rows.slice(0, limit).map(({ erasure, id, ...machine }) => ({ ...erasure, ...machine, id: Number(id) }));
  return { items, next: rows.length > limit ? rows[limit - 1]?.id : undefined };
}

export function erasureRoutes(api: Api): void {
  routes(api, 'hardware')(
    'GET /erasures',
    'List every wipe of every disk, oldest first, also those of deleted machines',
    { query: erasureQuery, response: pageOf(erasureRecordSchema) },
    ({ db, query }) => listErasures(db, query),
  );
}
