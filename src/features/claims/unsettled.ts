import { idsOf } from '../../contract/schema/collections.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { isUuid } from '../../platform/records/store.ts';
import { countsSql } from '../../platform/records/tallies.ts';
import { claimsOwning } from '../hardware/index.ts';
import type { ClaimRow } from './status.ts';

const UNDER_WAY = "state = 'pending' or state = 'bound' and spec->>'template' is not null";

/**
 * The claims that may have something left to do, oldest first. A failed claim may stay for ever, so with `changed` it is
 * read only if it or one of its machines has one of those ids.
 */
export async function unsettledClaims(db: Queryable, changed?: string[]): Promise<ClaimRow[]> {
  const select = (others: string, ids: string[]): Promise<ClaimRow[]> =>
    db.query(`select ${ROW_COLUMNS} from claims where ${UNDER_WAY} or ${others} order by created_at`, [ids]);
  if (changed) {
    const ids = changed.filter(isUuid);
    return select("state = 'failed' and id = any($1)", [...ids, ...(await claimsOwning(db, ids))]);
  }
  const lostMembers = idsOf(await db.query<{ id: string }>(countsSql('unlisted members', 'id')));
  return select("state = 'failed' or id = any($1)", lostMembers);
}
