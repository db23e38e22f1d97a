import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../contract/schema/errors.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { type Kind, ROW_COLUMNS, type Row } from '../../platform/records/kind.ts';
import { findRow } from '../../platform/records/store.ts';
import { Hints } from '../../platform/records/watch.ts';
import type { Log } from '../../platform/system/log.ts';
import { isSame, mayStart, type Workshop } from '../jobs/jobs.ts';
import {
  advanceApproved,
  advanceRollout,
  observeRollouts,
  type RolloutRow,
  rolloutTable,
} from '../rollouts/advance.ts';
import { nextTargets } from '../rollouts/progress.ts';
import { advanceClaim } from './advance.ts';
import { type ClaimRow, claimTable, observeClaims } from './status.ts';

const SWEEP_MS = 3000;
const MIN_REST_MS = 50;
const MAX_REST_MS = 1000;
const TOPICS = ['Hardware', 'Workflow', 'Claim', 'Rollout', 'PlacementGroup'];

const UNSETTLED = "state in ('pending', 'failed') or state = 'bound' and spec->>'template' is not null";
const LOST_A_MEMBER =
  "jsonb_array_length(status->'members') <> (select count(*) from hardware where claim_id = claims.id)";

/** Rollouts that an older version made. From now on they keep to the site's values of today. */
const UNAPPROVED = "select id from rollouts where state in ('running', 'paused', 'stopped') and not status ? 'images'";

/** Changes with anything that could let a pending claim bind. */
const POOL_DIGEST = `select concat(
  (select sum(hashtextextended(concat(id, revision, phase, claim_id, case when phase = 'available' then updated_at end), 0))
   from hardware), ' ',
  (select sum(hashtextextended(concat(id, revision), 0))
   from (select id, revision from placement_groups union all select id, revision from templates) r)) as digest`;

/** Moves claims and rollouts on. Every replica runs one; each step is a transaction under its record's lock. */
export class FleetReconciler {
  private readonly stopping = new AbortController();
  private loop: Promise<void> | undefined;
  /** The pool in which each pending claim last failed to fit, so that it is not searched again for nothing. */
  private tried = new Map<string, string>();
  private lastError = '';

  constructor(
    private readonly db: Database,
    private readonly workshop: Workshop,
    private readonly log: Log,
  ) {}

  start(): void {
    this.loop = this.run(this.stopping.signal);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.loop;
  }

  private async run(signal: AbortSignal): Promise<void> {
    const hints = new Hints(this.db, TOPICS, signal);
    let sweptAt = -Infinity;
    while (!signal.aborted) {
      const began = performance.now();
      const sweep = began - sweptAt >= SWEEP_MS;
      if (sweep) sweptAt = began;
      hints.gap = false;
      await this.moveRollouts(sweep).catch((error: unknown) => this.report(error));
      await this.moveClaims(sweep).catch((error: unknown) => this.report(error));
      // A busy site sends hints without a break, and this must leave most of the server to its agents.
      const rest = Math.min(MAX_REST_MS, Math.max(MIN_REST_MS, 2 * (performance.now() - began)));
      await sleep(rest, undefined, { signal }).catch(() => undefined);
      await hints.take(SWEEP_MS);
    }
    hints.close();
  }

  private report(error: unknown): void {
    const message = messageOf(error);
    if (message !== this.lastError)
      this.log.warn({ error: message }, 'cannot move a claim or a rollout on; trying again');
    this.lastError = message;
  }

  /** Says whether it worked. One record's fault must not hold up the others. */
  private step<Spec, Stored>(
    kind: Kind<Spec, unknown, Stored>,
    id: string,
    advance: (tx: Transaction, workshop: Workshop, row: Row<Spec, Stored>) => Promise<unknown>,
  ): Promise<boolean> {
    const work = async (tx: Transaction): Promise<boolean> => {
      const row = await findRow(tx, kind, id, { lock: true });
      if (row) await advance(tx, this.workshop, row);
      return true;
    };
    if (this.stopping.signal.aborted) return Promise.resolve(false);
    return this.db.transaction(work).catch((error: unknown) => {
      this.report(error);
      return false;
    });
  }

  private async moveRollouts(sweep: boolean): Promise<void> {
    for (const { id } of sweep ? await this.db.query<{ id: string }>(UNAPPROVED) : [])
      await this.step(rolloutTable, id, advanceApproved);
    const rows = await this.db.query<RolloutRow>(
      `select ${ROW_COLUMNS} from rollouts where active order by created_at`,
    );
    for (const [at, now] of (await observeRollouts(this.db, rows)).entries()) {
      const { id, spec, status } = rows[at] as RolloutRow;
      if (!isSame(status, now) || nextTargets(spec, now).length > 0) await this.step(rolloutTable, id, advanceRollout);
    }
  }

  /** Oldest first. One that does not fit does not hold up a later one that does. */
  private async moveClaims(sweep: boolean): Promise<void> {
    const rows = await this.db.query<ClaimRow>(
      `select ${ROW_COLUMNS} from claims where ${UNSETTLED} ${sweep ? `or ${LOST_A_MEMBER}` : ''} order by created_at`,
    );
    if (rows.length === 0) return;
    const statuses = await observeClaims(this.db, rows);
    const anyPending = statuses.some(({ state }) => state === 'pending');
    const [pool] = anyPending ? await this.db.query<{ digest: string }>(POOL_DIGEST) : [];
    const tried = new Map<string, string>();
    for (const [at, now] of statuses.entries()) {
      const { id, revision, spec, status } = rows[at] as ClaimRow;
      const attempt = `${revision} ${pool?.digest}`;
      const hasWork = now.state === 'pending' ? this.tried.get(id) !== attempt : now.members.some(mayStart);
      const isDue = (hasWork && !spec.paused) || !isSame(status, now);
      if (!isDue || (await this.step(claimTable, id, advanceClaim))) tried.set(id, attempt);
    }
    this.tried = tried;
  }
}
