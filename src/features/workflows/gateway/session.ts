import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

import type {
  AgentMessage,
  Hello,
  Output,
  Progress as ProgressMessage,
  ServerMessage,
  Welcome,
} from '../../../contract/protocol/wire.ts';
import { type ErrorCode, messageOf } from '../../../contract/schema/errors.ts';
import type { Progress } from '../../../contract/schema/workflow.ts';
import type { Batcher } from '../../../platform/system/batcher.ts';
import { scaled } from '../../../platform/system/time.ts';
import { type Caller, type Presence, storableList, storableResult } from '../../agents/index.ts';
import type { AgentRequest, Engine } from '../engine.ts';
import { NewerPlan } from '../plan-versions.ts';

/** An agent's stream, independent of its transport. */
export interface Link {
  send(message: ServerMessage): void;
  close(code: ErrorCode, reason: string): void;
}

const MAX_QUEUED = 200;
const NEWER_PLAN_PAUSE_MS = 2000;
const REPLACED = 'a later boot of this machine has connected, or its Hardware record is gone or has other MACs now';
const OTHER_TPM = 'this machine has just been bound to a TPM that this agent has not proved';

/** What a session needs of the gateway. */
export interface SessionHost {
  readonly engine: Engine;
  readonly presence: Presence;
  readonly output: Batcher<Output, void>;
  register(session: Session): void;
  unregister(session: Session): void;
  bootUrls(bootUrl: string): string[];
  reportUrls(bootUrl: string): string[];
  welcome(hardware: string, bootUrl: string): Welcome;
  ownsAttempt(hardwareId: string, attemptId: string): Promise<boolean>;
  noteProgress(hardwareId: string, attemptId: string, progress: Progress): void;
  report(error: unknown): void;
}

/** One stream of one agent. Its fields only save database queries, so nothing is lost with it. */
export class Session {
  readonly streamId = randomUUID();
  lastHeard = performance.now();
  /** The agent has asked for an action and has not been given one. */
  ready = false;
  /** The attempt that the agent was given or reports as running. */
  running: string | undefined;
  private hello: (Pick<Hello, 'bootId' | 'bootUrl' | 'actions'> & { name: string }) | undefined;
  private progress: { attemptId: string; value: Progress; at: number } | undefined;
  private ownAttempt: string | undefined;
  private queue: Promise<void> = Promise.resolve();
  private queued = 0;
  private polling = false;
  private closed = false;

  constructor(
    private readonly gateway: SessionHost,
    private readonly caller: Caller,
    private readonly link: Link,
  ) {}

  get hardwareId(): string {
    return this.caller.hardwareId;
  }

  receive(message: AgentMessage): void {
    this.lastHeard = performance.now();
    if (this.queued > MAX_QUEUED) this.close('unavailable', 'the server is behind with this stream');
    else this.enqueue(() => this.handle(message));
  }

  /** Asks the engine whether there is an action to start or to stop. */
  poll(): void {
    if (this.polling) return;
    this.polling = true;
    this.enqueue(async () => {
      this.polling = false;
      if (this.ready || this.running) await this.contact({});
    });
  }

  close(code: ErrorCode, reason: string): void {
    if (this.closed) return;
    this.closed = true;
    this.link.close(code, reason);
    // This must wait for a hello that is still being stored.
    this.queue = this.queue.then(() => this.gateway.unregister(this));
  }

  private enqueue(work: () => Promise<void>): void {
    this.queued++;
    this.queue = this.queue.then(async () => {
      try {
        if (!this.closed) await work();
      } catch (error) {
        await this.fail(error);
      }
      this.queued--;
    });
  }

  /** The agent repeats what got no answer, and the gateway repeats a poll. */
  private async fail(error: unknown): Promise<void> {
    // The agent then tries the next replica, and the pause slows its reconnects if none can serve it.
    if (error instanceof NewerPlan) await sleep(scaled(NEWER_PLAN_PAUSE_MS), undefined, { ref: false });
    else this.gateway.report(error);
    if (!this.hello || error instanceof NewerPlan) this.close('unavailable', messageOf(error));
  }

  private send(message: Partial<ServerMessage>): void {
    if (!this.closed) this.link.send({ stored: '', stop: '', ...message });
  }

  welcome(): void {
    if (this.hello) this.send({ welcome: this.gateway.welcome(this.hello.name, this.hello.bootUrl) });
  }

  private async handleHello(hello: Hello | undefined): Promise<void> {
    if (!hello || !/^[\w-]{1,64}$/.test(hello.bootId))
      return this.close('invalid', 'a stream starts with a hello that has a boot id');
    const { hardwareId, streamId, caller } = this;
    const arrival = await this.gateway.presence.arrived({ hardwareId, streamId, hello, caller });
    if (arrival === 'unknown') return this.close('unauthenticated', "this credential's Hardware record is gone");
    if (arrival === 'replaced') return this.close('conflict', REPLACED);
    if (arrival === 'other-tpm') return this.close('forbidden', OTHER_TPM);
    const { bootId, bootUrl, actions } = hello;
    this.hello = { bootId, bootUrl, actions, name: arrival.name };
    this.gateway.register(this);
    this.welcome();
  }

  private async handle({ hello, output, progress, result, ready, running, heartbeat }: AgentMessage): Promise<void> {
    const first = !this.hello;
    if (first) await this.handleHello(hello);
    if (this.closed) return;
    if (heartbeat) this.welcome();
    if (output) await this.store(output);
    if (progress) this.noteProgress(progress);

    const pins = progress?.pins.length ? storableList(progress.pins) : undefined;
    const needsReply = first || result || pins || (ready && !this.ready) || (running && running !== this.running);
    if (!needsReply) return;
    this.ready = ready;
    this.running = running || undefined;
    const last =
      result && this.progress?.attemptId === result.attemptId
        ? { ...this.progress.value, bytesPerSecond: undefined }
        : undefined;
    await this.contact({ result: result && storableResult(result), pins, progress: last });
  }

  private async contact(fields: Pick<AgentRequest, 'result' | 'pins' | 'progress'>): Promise<void> {
    const { hardwareId, ready, running, hello } = this;
    if (!hello) return;
    const { bootId, bootUrl, actions } = hello;
    // If this fails, a poll must not ask for the next action as though the result were stored.
    if (fields.result) this.ready = false;
    const reportUrls = (): string[] => this.gateway.reportUrls(bootUrl);
    const request = {
      hardwareId,
      bootId,
      credential: this.caller,
      tpmKeys: this.caller.tpm.keys,
      actions,
      reportUrls,
      bootUrls: (): string[] => this.gateway.bootUrls(bootUrl),
      ready,
      running,
      ...fields,
    };
    const { replaced, stale, otherTpm, stop, action } = await this.gateway.engine.contact(request);
    if (replaced) return this.close('conflict', REPLACED);
    // The agent connects again, and is then told of the release, on which it restarts its machine.
    if (stale) return this.close('unavailable', 'this credential has ended');
    if (otherTpm) return this.close('forbidden', OTHER_TPM);
    this.ready = ready && !action;
    if (action) this.running = this.ownAttempt = action.attemptId;
    if (stop || action || fields.result)
      this.send({ stop: stop ?? '', stored: fields.result?.attemptId ?? '', action });
  }

  private async store(output: Output): Promise<void> {
    const { attemptId, offset, data } = output;
    if (attemptId === this.ownAttempt || (await this.gateway.ownsAttempt(this.hardwareId, attemptId))) {
      this.ownAttempt = attemptId;
      await this.gateway.output.add(output);
    }
    this.send({ outputStored: { attemptId, offset: offset + data.length } });
  }

  private noteProgress({ attemptId, bytes, totalBytes }: ProgressMessage): void {
    if (bytes === 0 && totalBytes === 0) return;
    const at = performance.now();
    const before = this.progress?.attemptId === attemptId ? this.progress : undefined;
    const measurable = before && at - before.at > 100 && bytes >= before.value.bytes;
    const bytesPerSecond = measurable
      ? Math.round(((bytes - before.value.bytes) * 1000) / (at - before.at))
      : before?.value.bytesPerSecond;
    this.progress = { attemptId, at, value: { bytes, totalBytes: totalBytes || undefined, bytesPerSecond } };
    this.gateway.noteProgress(this.hardwareId, attemptId, this.progress.value);
  }
}
