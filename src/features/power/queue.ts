import { setTimeout as sleep } from 'node:timers/promises';
import { choosesBoot } from '../../contract/schema/bmc.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { type Database, prepared, type Transaction } from '../../platform/db/database.ts';
import { hasKey } from '../../platform/secrets/has-key.ts';
import type { Log } from '../../platform/system/log.ts';
import { type Bmcs, endpointOf } from '../bmc/bmcs.ts';
import { sweepDiscovered } from '../lifecycle/discovery.ts';
import { advanceWipe, WIPES_DUE, type WipeSettings } from '../lifecycle/wipes.ts';
import type { WorkflowKind } from '../workflows/kind.ts';
import { lockMachine, readFacts } from './facts.ts';
import { sweepMedia } from './media.ts';
import { addRequest, firstPending, POWER_TOPIC } from './requests.ts';
import { forgetStaleFailures } from './results.ts';
import { Turn } from './turn.ts';

export interface ReconcilerSettings extends WipeSettings {
  /** How often the power of a machine in the pool is looked at. */
  recheckMs: number;
}

const MIN_PAUSE_MS = 100;
const MAX_PAUSE_MS = 1000;
const MAX_BMCS = 256;
// Rechecks of BMCs that have died must leave room for work that someone waits for.
const MAX_RECHECKS = 64;

const SITUATION = "concat_ws(' ', h.wanted_power, h.revision, h.claim_id, h.status->'wipe'->>'id')";

const NO_REQUEST = "not exists (select from power_requests r where r.hardware_id = h.id and r.state = 'pending')";

const POWER_DUE = prepared(`
  select h.id, h.bmc, r.request->>'by' = 'reconciler' and r.progress->'cut' is null as routine
  from (select distinct on (hardware_id) * from power_requests where state = 'pending' order by hardware_id, seq) r
  join hardware h on h.id = r.hardware_id where r.due_at <= now()
  union all
  select h.id, h.bmc, false from assignments a join hardware h on h.id = a.hardware_id
  where a.power is not null and a.due_at > now() and ${NO_REQUEST} and not (a.power->'unlessAgent' is not null
    and exists (select from agents g where g.hardware_id = h.id and g.stream_id is not null))
  union all
  select h.id, h.bmc, true from hardware h left join power_reviews v on v.hardware_id = h.id
  where h.wanted_power is not null and (v.due_at <= now() or v.situation is distinct from ${SITUATION})
    and h.status->'heldAt' is null
    and ${NO_REQUEST} and not exists (select from assignments a where a.hardware_id = h.id)`);

/** Turns what a machine's workflow wants, or else its wanted power, into a request. */
async function raiseRequest(tx: Transaction, id: string, recheckMs: number): Promise<void> {
  const facts = (await lockMachine(tx, id))?.facts;
  if (!facts || (await firstPending(tx, id))) return;
  const { need, workflowId, wantedPower, phase, spec } = facts;
  if (need && workflowId) await addRequest(tx, id, { ...need, by: 'workflow', workflowId });
  if (workflowId || !wantedPower) return;
  // Spread out, so that machines that were accepted together are not rechecked together for ever.
  const due = await tx.query(
    `insert into power_reviews as v select id, ${SITUATION}, now() + $2 * (0.8 + 0.2 * random()) * interval '1 ms'
     from hardware h where id = $1 on conflict (hardware_id) do update set situation = excluded.situation, due_at = excluded.due_at
     where v.due_at <= now() or v.situation <> excluded.situation returning 1`,
    [id, recheckMs],
  );
  const boot = wantedPower === 'on' && phase === 'available' && choosesBoot(spec.bmc) ? 'network' : undefined;
  if (due.length > 0) await addRequest(tx, id, { by: 'reconciler', operation: wantedPower, boot });
}

/** Wipes and powers machines. Every replica runs one, and all that it knows is in the database. */
export class Reconciler {
  /** By BMC endpoint. */
  private readonly turns = new Map<string, Promise<void>>();
  private rechecks = 0;
  private hints = 0;
  private stopped = false;

  constructor(
    private readonly db: Database,
    private readonly bmcs: Bmcs,
    private readonly workflows: WorkflowKind,
    private readonly settings: ReconcilerSettings,
    private readonly log: Log,
  ) {}

  /** Returns the function that stops it. */
  start(): () => Promise<void> {
    for (const topic of ['Hardware', POWER_TOPIC]) this.db.changes.subscribe(topic, () => this.hints++);
    // A replica without the key would fail this work for good, so it leaves it to one that has the key.
    const withKey = (sweep: () => Promise<void>) => async () => (hasKey(this.db) ? sweep() : undefined);
    const loops = [
      withKey(() => this.sweepWipes()),
      () => this.sweepPower(),
      withKey(() => sweepDiscovered(this.db)),
      withKey(() => sweepMedia(this.db, this.bmcs)),
    ].map((sweep) => this.loop(sweep));
    return async () => {
      this.stopped = true;
      await Promise.all(loops);
      this.bmcs.stop();
      await Promise.all(this.turns.values());
    };
  }

  /** Sweeps soon after a hint, and without one in case it was lost; in a large fleet, a fifth of the time at most. */
  private async loop(sweep: () => Promise<void>): Promise<void> {
    const longest = Math.min(MAX_PAUSE_MS, this.bmcs.settings.timeoutMs / 30);
    while (!this.stopped) {
      const [began, hints] = [performance.now(), this.hints];
      await sweep().catch((error: unknown) => this.report(error));
      const ended = performance.now();
      const least = Math.min(MAX_PAUSE_MS, 4 * (ended - began));
      const pause = (): number => Math.max(least, this.hints === hints ? longest : 0);
      do await sleep(MIN_PAUSE_MS);
      while (!this.stopped && performance.now() - ended < pause());
    }
  }

  private report(error: unknown, id?: string): void {
    const isOutage = (error as { code?: string }).code === 'unavailable';
    this.log[isOutage ? 'debug' : 'error']({ error: messageOf(error), hardware: id }, 'the reconciler will try again');
  }

  private async sweepWipes(): Promise<void> {
    const due = await this.db.query<{ id: string }>(`${WIPES_DUE} order by random()`);
    const work = async (): Promise<void> => {
      for (let next = due.pop(); next && !this.stopped; next = due.pop()) {
        const { id } = next;
        await this.db
          .transaction((tx) => advanceWipe(tx, id, this.workflows, this.settings))
          .catch((error: unknown) => this.report(error, id));
      }
    };
    await Promise.all([work(), work(), work()]);
  }

  private async sweepPower(): Promise<void> {
    await forgetStaleFailures(this.db);
    const due = await this.db.query<{ id: string; bmc: string | null; routine: boolean }>(POWER_DUE);
    for (const { id, bmc, routine } of due.sort((a, b) => Number(a.routine) - Number(b.routine))) {
      if (this.turns.size >= MAX_BMCS || (routine && this.rechecks >= MAX_RECHECKS)) return;
      const endpoint = bmc ? endpointOf(bmc) : id;
      if (this.turns.has(endpoint)) continue;
      this.rechecks += Number(routine);
      const turn = this.takeTurn(id).catch((error: unknown) => this.report(error, id));
      this.turns.set(
        endpoint,
        turn.finally(() => {
          this.turns.delete(endpoint);
          this.rechecks -= Number(routine);
        }),
      );
    }
  }

  private async takeTurn(id: string): Promise<void> {
    if (!(await firstPending(this.db, id)))
      await this.db.transaction((tx) => raiseRequest(tx, id, this.settings.recheckMs));
    const [pending, facts] = [await firstPending(this.db, id), await readFacts(this.db, id)];
    if (pending?.isDue && facts && (await new Turn(this.db, this.bmcs, facts, pending).take())) this.hints++;
  }
}
