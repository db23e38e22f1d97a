import { idsOf } from '../../contract/schema/collections.ts';
import { type Controller, forEachItem } from '../../platform/controller/controller.ts';
import type { Database, Queryable, Transaction } from '../../platform/db/database.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { isSame, revisionDigest } from '../../platform/records/store.ts';
import { withLockedRow } from '../../platform/records/write.ts';
import { countClaimed, poolDigest } from '../hardware/index.ts';
import { mayStart, pauseAfterRestore } from '../jobs/index.ts';
import { templateKind } from '../templates/index.ts';
import type { Planning } from '../workflows/index.ts';
import { advanceClaim } from './advance.ts';
import { groupKind } from './groups.ts';
import { type ClaimRow, claimTable, observeClaims } from './status.ts';

const UNSETTLED = "state in ('pending', 'failed') or state = 'bound' and spec->>'template' is not null";

/** The claims one of whose machines has been deleted. */
async function claimsThatLostMembers(db: Queryable): Promise<string[]> {
  const claims = await db.query<{ id: string; members: number }>(
    "select id, jsonb_array_length(status->'members') as members from claims",
  );
  const owned = claims.length > 0 ? await countClaimed(db) : undefined;
  return idsOf(claims.filter(({ id, members }) => members !== (owned?.get(id) ?? 0)));
}

/** A digest that changes whenever a pending claim might become able to bind. */
async function siteDigest(db: Queryable): Promise<string> {
  return [await poolDigest(db), await revisionDigest(db, groupKind), await revisionDigest(db, templateKind)].join(' ');
}

/** Advances claims, oldest first. A claim that does not fit does not delay a later one that does. */
export function claimController(db: Database, planning: Planning): Controller {
  /** For each pending claim, the site's digest at its last try. It is tried again only after a change. */
  let tried = new Map<string, string>();
  return {
    name: 'advance a claim',
    everyMs: 3000,
    topics: ['Hardware', 'Workflow', 'Claim', 'PlacementGroup'],
    async run({ signal, changed }) {
      const rows = await db.query<ClaimRow>(
        `select ${ROW_COLUMNS} from claims where ${UNSETTLED} or id = any($1) order by created_at`,
        [changed ? [] : await claimsThatLostMembers(db)],
      );
      if (rows.length === 0) return;
      const statuses = await observeClaims(db, rows);
      const site = statuses.some(({ state }) => state === 'pending') ? await siteDigest(db) : '';
      const before = tried;
      tried = new Map();
      await forEachItem(statuses.entries(), signal, async ([at, now]) => {
        const { id, revision, spec, status } = rows[at] as ClaimRow;
        const attempt = `${revision} ${site}`;
        const hasWork = now.state === 'pending' ? before.get(id) !== attempt : now.members.some(mayStart);
        if ((hasWork && !spec.paused) || !isSame(status, now))
          await withLockedRow(db, claimTable, id, (tx, row) => advanceClaim(tx, planning, row));
        tried.set(id, attempt);
      });
    },
  };
}

export const pauseClaimsAfterRestore = (tx: Transaction): Promise<void> =>
  pauseAfterRestore(tx, claimTable, "state <> 'ready'");
