import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Output, Welcome } from '../../../contract/protocol/wire.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { Progress } from '../../../contract/schema/workflow.ts';
import { type Database, prepared } from '../../../platform/db/database.ts';
import type { Batcher } from '../../../platform/system/batcher.ts';
import type { Log } from '../../../platform/system/log.ts';
import { type Caller, ownAddresses, Presence, peersFor, type ReplicaAddresses, storable } from '../../agents/index.ts';
import type { Engine } from '../engine.ts';
import { outputWriter } from '../output.ts';
import { WORK_TOPIC, workflowIdOf } from '../runs.ts';
import { readWorkflow } from '../store.ts';
import { type Link, Session, type SessionHost } from './session.ts';

interface GatewaySettings {
  /** How long an agent may be silent before its workflow ends. */
  silenceMs: number;
  outputLimit: number;
  /** Where installed systems report. By default the boot address at which their agent reached the server. */
  reportUrl?: string;
  listening: Pick<ReplicaAddresses, 'agent' | 'boot'>;
}

const MAX_HEARTBEAT_MS = 30_000;
// A TLS handshake and a hello cost the server about this much CPU. Agents that come faster wait in the port's backlog.
const RECONNECT_MS_PER_AGENT = 2;

const WANTED = prepared('select hardware_id, attempt_id from assignments where wanted');

/** The agents that are connected to this replica. */
export class Gateway implements SessionHost {
  /** While no agent can connect to this replica, no agent's silence counts. */
  lacksCertificate = false;
  /** Called with the address of each agent whose credential was accepted. */
  onAgent?: (hardwareId: string, from: string) => void;
  readonly presence: Presence;
  readonly output: Batcher<Output, void>;
  private readonly heartbeatMs: number;
  private readonly streams = new Set<Session>();
  private readonly byMachine = new Map<string, Session>();
  private progress = new Map<string, { hardware_id: string; attempt_id: string; progress: Progress }>();
  private others: ReplicaAddresses[] = [];
  private closing = false;

  constructor(
    private readonly db: Database,
    readonly engine: Engine,
    readonly settings: GatewaySettings,
    private readonly log: Log,
  ) {
    this.presence = new Presence(db, randomUUID());
    this.output = outputWriter(db, settings.outputLimit);
    this.heartbeatMs = Math.ceil(Math.min(MAX_HEARTBEAT_MS, settings.silenceMs / 4));
    db.notifications.subscribe(WORK_TOPIC, (hardwareId) => this.byMachine.get(hardwareId)?.poll());
  }

  /** For a stream whose credential has been checked. */
  open(caller: Caller, link: Link): Session {
    const session = new Session(this, caller, link);
    this.streams.add(session);
    if (this.closing) session.close('unavailable', 'the server is stopping');
    return session;
  }

  register(session: Session): void {
    this.byMachine.get(session.hardwareId)?.close('unavailable', 'this machine has opened another stream');
    this.byMachine.set(session.hardwareId, session);
  }

  unregister(session: Session): void {
    const { hardwareId, streamId, lastHeard } = session;
    this.streams.delete(session);
    if (this.byMachine.get(hardwareId) === session) this.byMachine.delete(hardwareId);
    if (!this.closing) this.presence.departed({ hardwareId, streamId, silentMs: performance.now() - lastHeard });
  }

  /** Stores this replica's heartbeat, and tells its agents when the other replicas change. False if it was not listed. */
  async beat(): Promise<boolean> {
    const { known, others } = await this.presence.beat(ownAddresses(this.settings.listening));
    const haveChanged = !isDeepStrictEqual(others, this.others);
    this.others = others;
    if (haveChanged) for (const session of this.byMachine.values()) session.welcome();
    return known;
  }

  /** The boot address of each replica, for a machine that has reached this one at `bootUrl`. */
  bootUrls(bootUrl: string): string[] {
    return [bootUrl, ...peersFor(bootUrl, this.others).map((peer) => peer.bootUrl)];
  }

  /** Where a newly installed system may report, if its agent reached this replica at `bootUrl`. */
  reportUrls(bootUrl: string): string[] {
    const { reportUrl } = this.settings;
    return reportUrl ? [reportUrl] : this.bootUrls(bootUrl);
  }

  welcome(hardware: string, bootUrl: string): Welcome {
    // Agents must be back well before their silence counts.
    const reconnectMs = Math.floor(Math.min(this.byMachine.size * RECONNECT_MS_PER_AGENT, this.settings.silenceMs / 3));
    const peers = peersFor(bootUrl, this.others);
    return { hardware, unixMs: Date.now(), heartbeatMs: this.heartbeatMs, reconnectMs, peers };
  }

  async ownsAttempt(hardwareId: string, attemptId: string): Promise<boolean> {
    const row = await readWorkflow(this.db, workflowIdOf(attemptId));
    const action = row?.status.actions.find(({ attempts }) => attempts.some(({ id }) => id === attemptId));
    return action !== undefined && row?.status.workers[action.worker]?.hardwareId === hardwareId;
  }

  noteProgress(hardwareId: string, attemptId: string, progress: Progress): void {
    this.progress.set(hardwareId, { hardware_id: hardwareId, attempt_id: storable(attemptId), progress });
  }

  async storeProgress(): Promise<void> {
    if (this.progress.size === 0) return;
    const latest = [...this.progress.values()];
    this.progress = new Map();
    // A row that a transition has locked is about to change anyway.
    const rows = await this.db.query<{ workflow_id: string }>(
      `update assignments a set progress = p.progress from json_populate_recordset(null::assignments, $1) p
       where a.hardware_id = p.hardware_id and a.attempt_id = p.attempt_id
       and a.hardware_id in (select hardware_id from assignments where hardware_id = any($2) for update skip locked)
       returning a.workflow_id`,
      [JSON.stringify(latest), latest.map(({ hardware_id }) => hardware_id)],
    );
    for (const { workflow_id } of rows) this.db.notifications.publish('Workflow', workflow_id);
  }

  /** Closes streams that have gone silent, and polls the sessions whose notification was lost. */
  async checkStreams(): Promise<void> {
    if (this.streams.size === 0) return;
    const before = new Map<Session, string>();
    const quietSince = performance.now() - 3 * this.heartbeatMs;
    for (const session of this.streams) {
      if (session.lastHeard < quietSince) session.close('unavailable', 'no heartbeat');
      else if (session.running) before.set(session, session.running);
    }
    const wanted = await this.db.query<{ hardware_id: string; attempt_id: string | null }>(WANTED);
    const live = new Set(wanted.map(({ attempt_id }) => attempt_id));
    for (const { hardware_id } of wanted) {
      const session = this.byMachine.get(hardware_id);
      if (session?.ready) session.poll();
    }
    for (const [session, attemptId] of before)
      if (session.running === attemptId && !live.has(attemptId)) session.poll();
  }

  report(error: unknown): void {
    if (error instanceof IngotError && error.code === 'unavailable')
      this.log.debug({ error: error.message }, 'an agent must wait');
    else this.log.error({ err: error }, "cannot handle an agent's message");
  }

  dropAll(reason: string): void {
    for (const session of this.streams) session.close('unavailable', reason);
  }

  async close(): Promise<void> {
    this.closing = true;
    this.dropAll('the server is stopping');
    await Promise.all([this.engine.idle(), this.output.idle()]);
    await this.presence.leave().catch((error: unknown) => this.report(error));
  }
}
