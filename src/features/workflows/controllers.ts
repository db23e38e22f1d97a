import { connect } from 'node:net';
import { formatEndpoint } from '../../contract/schema/addresses.ts';
import { staticAddress } from '../../contract/schema/hardware.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import { type Database, prepared } from '../../platform/db/database.ts';
import { scaled } from '../../platform/system/time.ts';
import { readHardware } from '../hardware/index.ts';
import type { Gateway } from './gateway/gateway.ts';
import type { Assignment } from './state/assignments.ts';
import { agentFellSilent, portAnswered } from './state/control.ts';

/** Why a machine that a workflow has waited for since `since` did not boot, in a sentence or two. */
export type TimeoutExplainer = (hardwareId: string, since: Date) => Promise<string | undefined>;

const BEAT_MS = 2000;
const DEAD_REPLICA_MS = 15_000;
const PROBE_MS = 2000;

// A wait that has run out is explained by the machine whose turn it is; with one worker that is the only one.
const DUE = prepared(`
  select distinct on (a.workflow_id) a.workflow_id, a.hardware_id, not a.expects_agent as awaits_boot,
    (select updated_at from workflows where id = a.workflow_id) as since
  from assignments a where a.due_at <= now() order by a.workflow_id, a.wanted desc, a.boots_agent limit 1000`);

const SILENT = prepared(`
  select a.workflow_id, a.hardware_id from assignments a join agents g using (hardware_id)
  where a.expects_agent and g.stream_id is null and g.since < now() - $1 * interval '1 ms'`);

function accepts(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, timeout: PROBE_MS });
    const end = (open: boolean) => (): void => {
      socket.destroy();
      resolve(open);
    };
    socket.once('connect', end(true)).once('timeout', end(false)).on('error', end(false));
  });
}

/** Keeps every deadline. Each replica runs one, and two that find the same thing do no harm. */
export class Sweeper {
  /** Since when this replica has been able to hear agents without a break. */
  private hearingSince = performance.now();
  private lastBeat = performance.now();

  constructor(
    private readonly db: Database,
    private readonly gateway: Gateway,
    private readonly explain: TimeoutExplainer,
  ) {}

  get controllers(): Controller[] {
    return [
      { name: 'say that this replica is alive', everyMs: BEAT_MS, run: () => this.beat() },
      { name: 'keep deadlines', everyMs: 500, run: () => this.expire() },
      { name: "store actions' progress", everyMs: 500, run: () => this.gateway.storeProgress() },
      { name: "check agents' streams", everyMs: 2000, run: () => this.gateway.sweep() },
      { name: "probe installed systems' ports", everyMs: PROBE_MS, run: () => this.probe() },
    ];
  }

  /** Silence counts only while this replica was there to hear it: running, and with its database. */
  private async beat(): Promise<void> {
    const { presence, engine, settings } = this.gateway;
    const known = await this.gateway.beat().catch((error: unknown) => {
      this.hearingSince = performance.now();
      throw error;
    });
    const now = performance.now();
    if (!known) this.gateway.dropAll('the other replicas had given this one up');
    if (!known || this.gateway.lacksCertificate || now - this.lastBeat > 3 * BEAT_MS) this.hearingSince = now;
    this.lastBeat = now;

    const heardMs = now - this.hearingSince;
    if (heardMs > scaled(2 * BEAT_MS)) await presence.removeDeadReplicas(scaled(DEAD_REPLICA_MS));
    if (heardMs < settings.silenceMs) return;
    const silent = await this.db.query<Pick<Assignment, 'workflow_id' | 'hardware_id'>>(SILENT, [settings.silenceMs]);
    await Promise.all(
      silent.map((row) =>
        engine.change(row.workflow_id, (run) => agentFellSilent(run, row.hardware_id, settings.silenceMs)),
      ),
    );
  }

  private async expire(): Promise<void> {
    const due = await this.db.query<
      Pick<Assignment, 'workflow_id' | 'hardware_id'> & { awaits_boot: boolean; since: Date }
    >(DUE);
    const changes: Promise<unknown>[] = [];
    for (const { workflow_id, hardware_id, awaits_boot, since } of due) {
      // A deadline is kept even when it cannot be explained.
      const explanation = awaits_boot ? await this.explain(hardware_id, since).catch(() => undefined) : undefined;
      changes.push(
        this.gateway.engine
          .change(workflow_id, () => undefined, explanation)
          .catch((error: unknown) => this.gateway.report(error)),
      );
    }
    await Promise.all(changes);
  }

  private async probe(): Promise<void> {
    const rows = await this.db.query<Assignment & { probe: NonNullable<Assignment['probe']> }>(
      'select workflow_id, hardware_id, probe from assignments where probe is not null order by random() limit 500',
    );
    const machines = await readHardware(
      this.db,
      rows.map(({ hardware_id }) => hardware_id),
    );
    const addresses = new Map(machines.map(({ id, spec, status }) => [id, staticAddress(spec) ?? status.address]));
    await Promise.all(
      rows.map(async ({ workflow_id, hardware_id, probe: { attemptId, port, ...probe } }) => {
        const host = probe.host ?? addresses.get(hardware_id);
        if (!host || !(await accepts(host, port))) return;
        await this.gateway.engine.change(workflow_id, (run) =>
          portAnswered(run, attemptId, formatEndpoint({ host, port })),
        );
      }),
    );
  }
}
