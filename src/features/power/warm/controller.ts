import { architectureNames } from '../../../contract/schema/boot-image.ts';
import { asStored, idsOf } from '../../../contract/schema/collections.ts';
import { type Controller, forEachItem } from '../../../platform/controller/controller.ts';
import type { Database, Transaction } from '../../../platform/db/database.ts';
import { Inbox } from '../../../platform/db/inbox.ts';
import { ROW_COLUMNS } from '../../../platform/records/kind.ts';
import { storeStatus, withLockedRow } from '../../../platform/records/write.ts';
import { scaled } from '../../../platform/system/time.ts';
import { lockHardware, OBSERVED_TOPIC } from '../../hardware/index.ts';
import type { Netboot } from '../../netboot/index.ts';
import { statusOf, warmPoolKind } from './kind.ts';
import { type Machine, type PoolRow, readMembers, type StoredPool, takeSteps } from './members.ts';
import { WARM_TOPIC } from './membership.ts';
import { type Circumstances, isActive, type Member, review, type Step, waitsFor } from './review.ts';
import { describeShortage, findSpares } from './search.ts';

/** Notifications show what a short pool can take, and announce a first pool. These are in case one is lost. */
const SEARCH_EVERY_MS = 600_000;
const NO_POOL_EVERY_MS = 60_000;

/** With a broken network, a pool would otherwise power-cycle its way through the whole fleet. */
const maxFailures = ({ spec }: PoolRow): number => Math.max(spec.count, 5);

const missingFrom = ({ spec }: PoolRow, members: Member[]): number => spec.count - members.filter(isActive).length;
const failuresIn = (members: Member[]): number => members.filter((member) => !isActive(member)).length;

/** The last search of a pool that is short holds for as long as this stays the same, and no other machine changes. */
const situationOf = (pool: PoolRow, members: Member[]): string =>
  `${pool.revision} ${missingFrom(pool, members)} ${failuresIn(members)}`;

async function reviewMembers(tx: Transaction, pool: PoolRow, circumstances: Circumstances): Promise<void> {
  const due = review(await readMembers(tx, pool), pool.spec.count, circumstances);
  if (due.size === 0) return;
  await lockHardware(tx, [...due.keys()]);
  const members = await readMembers(tx, pool);
  const still = review(members, pool.spec.count, circumstances);
  const steps = members.flatMap((member): [Machine, Step][] => {
    const step = due.has(member.id) && still.get(member.id);
    return step ? [[member, step]] : [];
  });
  await takeSteps(tx, pool, steps, circumstances);
}

/** Starts machines until the pool has enough. Returns why that is not possible. */
async function fill(tx: Transaction, pool: PoolRow, circumstances: Circumstances): Promise<string | undefined> {
  const members = await readMembers(tx, pool);
  let missing = missingFrom(pool, members);
  if (missing > 0 && failuresIn(members) >= maxFailures(pool))
    return 'so many have failed that no other is tried until their wait ends, or the pool is changed';
  while (missing > 0) {
    const ids = idsOf(await findSpares(tx, pool, missing));
    if (ids.length === 0) return describeShortage(tx, pool);
    await lockHardware(tx, ids);
    // A claim or another pool may have taken some before they were locked.
    const spares = await findSpares(tx, pool, ids.length, ids);
    await takeSteps(
      tx,
      pool,
      spares.map((machine) => [machine, { do: 'start' }]),
      circumstances,
    );
    missing -= spares.length;
  }
  return undefined;
}

/** Keeps each warm pool filled. A pass reads the pools' own machines, and those that have changed. */
export function warmPoolController(db: Database, { images }: Netboot, bootTimeoutMs: number): Controller {
  const waits = waitsFor(bootTimeoutMs);
  /** For each pool that is short, by id. */
  const searches = new Map<string, { situation: string; at: number }>();
  /** The machines that change, collected only while there is a pool. */
  let changes: { inbox: Inbox; end: AbortController } | undefined;
  let idleUntil = 0;
  const settledAt = performance.now() + waits.silenceMs;

  async function needsSearch(pool: PoolRow, members: Member[], changed: string[]): Promise<boolean> {
    if (missingFrom(pool, members) <= 0) return false;
    const last = searches.get(pool.id);
    if (last?.situation !== situationOf(pool, members) || performance.now() - last.at > scaled(SEARCH_EVERY_MS))
      return true;
    return changed.length > 0 && (await findSpares(db, pool, 1, changed)).length > 0;
  }

  async function tend(row: PoolRow, circumstances: Circumstances, changed: string[]): Promise<void> {
    const before = await readMembers(db, row);
    if (missingFrom(row, before) <= 0) searches.delete(row.id);
    const mustSearch = await needsSearch(row, before, changed);
    const hasSteps = review(before, row.spec.count, circumstances).size > 0;
    if (!mustSearch && !hasSteps && statusOf(row, before, row.status.shortage).message === row.status.message) return;
    const last = searches.get(row.id);
    searches.delete(row.id);
    let search = last;
    await withLockedRow(db, warmPoolKind, row.id, async (tx, pool) => {
      await reviewMembers(tx, pool, circumstances);
      const isKnown = !mustSearch && last?.situation === situationOf(pool, await readMembers(tx, pool));
      const shortage = isKnown ? pool.status.shortage : await fill(tx, pool, circumstances);
      const members = await readMembers(tx, pool);
      const { state, message } = statusOf(pool, members, shortage);
      const stored: StoredPool = { state, message, shortage };
      await storeStatus(tx, warmPoolKind, pool, asStored(stored));
      if (!isKnown) search = shortage ? { situation: situationOf(pool, members), at: performance.now() } : undefined;
    });
    if (search) searches.set(row.id, search);
  }

  function stopCollecting(): void {
    changes?.end.abort();
    changes = undefined;
  }

  /** It subscribes before any search, so that no change falls between the two. */
  async function changedMachines(): Promise<string[]> {
    if (!changes) {
      const end = new AbortController();
      changes = { inbox: new Inbox(db.notifications, ['Hardware', OBSERVED_TOPIC], end.signal), end };
    }
    const { ids, gap } = await changes.inbox.take(0);
    if (gap) searches.clear();
    return ids;
  }

  return {
    name: 'fill a warm pool',
    everyMs: 2000,
    topics: [warmPoolKind.schema.kind, WARM_TOPIC],
    async run({ signal, changed }) {
      if (!changed && performance.now() < idleUntil) return;
      const pools = await db.query<PoolRow>(`select ${ROW_COLUMNS} from warm_pools order by created_at, name`);
      idleUntil = pools.length > 0 ? 0 : performance.now() + scaled(NO_POOL_EVERY_MS);
      for (const id of searches.keys()) if (!pools.some((pool) => pool.id === id)) searches.delete(id);
      if (pools.length === 0) return stopCollecting();
      const machines = await changedMachines();
      const editions: Circumstances['editions'] = new Map();
      for (const arch of architectureNames) editions.set(arch, await images.agentEdition(arch));
      const circumstances = { waits, editions, isSettled: performance.now() > settledAt };
      await forEachItem(pools, signal, (pool) => tend(pool, circumstances, machines));
    },
    stop: async () => stopCollecting(),
  };
}
