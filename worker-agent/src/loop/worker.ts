import { formatDuration } from '../../../src/contract/protocol/scalars.ts';
import {
  type AgentMessage,
  type Action as Dispatch,
  Outcome,
  type Progress,
  type ServerMessage,
} from '../../../src/contract/protocol/wire.ts';
import type { Action } from '../actions/action.ts';
import type { Host } from '../host.ts';
import { type Ending, execute } from './execution.ts';
import { OutputBuffer } from './output-buffer.ts';

const REPORT_MS = 500;
const RESEND_MS = 3000;
const REMEMBERED_ATTEMPTS = 1000;

export interface WorkerOptions {
  host: Host;
  actions: ReadonlyMap<string, Action>;
  /** A line for the machine's console. */
  say(line: string): void;
  /** Does nothing while there is no stream. The next stream starts with the whole `state`. */
  send(message: Partial<AgentMessage>): void;
  /** Called when the server has stored the result of an action that ends the agent. */
  leave(leave: () => Promise<void>): void;
}

interface Attempt {
  attemptId: string;
  stop: AbortController;
  output: OutputBuffer;
  progress: Progress;
  progressChanged: boolean;
  /** When the output or the result that awaits its acknowledgement was sent. */
  awaitingSince?: number;
  ending?: Ending;
  settled: Promise<void>;
  timer: NodeJS.Timeout;
}

/** Runs one action at a time, each once, and holds its result until the server has stored it. It outlives streams. */
export class Worker {
  private current: Attempt | undefined;
  private readonly startedAttempts = new Set<string>();
  private isDone = false;

  constructor(private readonly options: WorkerOptions) {}

  get isBusy(): boolean {
    return this.current !== undefined;
  }

  /** All that the server must know, for a new stream or a heartbeat. */
  state(): Partial<AgentMessage> {
    const { current } = this;
    if (!current) return { ready: !this.isDone };
    const { attemptId, ending, progress } = current;
    const chunk = current.output.next();
    if (chunk || ending) current.awaitingSince = performance.now();
    current.progressChanged = false;
    const hasProgress = progress.bytes > 0 || progress.totalBytes > 0 || progress.pins.length > 0;
    const known = { progress: hasProgress ? progress : undefined };
    // The result is sent after the output, so that anyone who sees the result can read all the output.
    if (chunk || !ending) return { ...known, output: chunk && { attemptId, ...chunk }, running: attemptId };
    return { ...known, result: ending.result, ready: !ending.leave && !this.isDone };
  }

  receive({ outputStored, stored, stop, action }: ServerMessage): void {
    const { current } = this;
    if (current && stop === current.attemptId) current.stop.abort();
    if (current && outputStored?.attemptId === current.attemptId && current.output.stored(outputStored.offset)) {
      current.awaitingSince = undefined;
      if (current.ending || current.output.hasFullChunk) this.report();
    }
    if (current?.ending && stored === current.attemptId) this.release(current, current.ending);
    if (action && !this.current && !this.isDone && !this.startedAttempts.has(action.attemptId)) this.start(action);
  }

  /** Stops the running action and takes no other. */
  async close(): Promise<void> {
    this.isDone = true;
    this.current?.stop.abort();
    await this.current?.settled;
    clearInterval(this.current?.timer);
  }

  private report(): void {
    this.options.send(this.state());
  }

  private release({ timer, stop }: Attempt, { leave, result }: Ending): void {
    clearInterval(timer);
    result.recoveryKey?.key.fill(0);
    this.current = undefined;
    if (!leave) return;
    // A workflow that was cancelled in the meantime must not restart the machine.
    this.isDone ||= !stop.signal.aborted;
    if (stop.signal.aborted) this.report();
    else this.options.leave(leave);
  }

  private tick(current: Attempt): void {
    const { awaitingSince, progressChanged, output } = current;
    if (
      awaitingSince === undefined ? progressChanged || !output.isEmpty : performance.now() - awaitingSince > RESEND_MS
    )
      this.report();
  }

  private start(dispatch: Dispatch): void {
    const { attemptId, workflow, name, uses } = dispatch;
    const { host, actions, say } = this.options;
    this.startedAttempts.add(attemptId);
    if (this.startedAttempts.size > REMEMBERED_ATTEMPTS)
      this.startedAttempts.delete(this.startedAttempts.values().next().value as string);
    say(`${workflow}: running "${name}" (${uses})`);

    const current: Attempt = {
      attemptId,
      stop: new AbortController(),
      output: new OutputBuffer(),
      progress: { attemptId, bytes: 0, totalBytes: 0, pins: [] },
      progressChanged: false,
      settled: Promise.resolve(),
      timer: setInterval(() => this.tick(current), REPORT_MS),
    };
    this.current = current;
    current.settled = execute(dispatch, actions, host, current.stop.signal, {
      output: (data) => current.output.append(data),
      progress(bytes, totalBytes) {
        Object.assign(current.progress, { bytes: Math.floor(bytes), totalBytes: Math.floor(totalBytes) });
        current.progressChanged = true;
      },
      pinned: (pins) => {
        current.progress.pins = pins;
        this.report();
        current.progress.pins = [];
      },
    }).then((ending) => {
      const { outcome, message, durationMs } = ending.result;
      say(
        `${workflow}: "${name}" ${outcome === Outcome.OUTCOME_SUCCESS ? `done in ${formatDuration(durationMs)}` : `failed: ${message}`}`,
      );
      current.ending = ending;
      if (current.awaitingSince === undefined) this.report();
    });
  }
}
