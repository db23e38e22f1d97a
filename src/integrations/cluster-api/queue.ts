import { messageOf } from '../../contract/schema/errors.ts';
import type { Log } from '../../platform/system/log.ts';
import { scaled } from '../../platform/system/time.ts';
import { KubernetesError } from './kubernetes/api.ts';

const WORKERS = 8;
const SOON_MS = scaled(1000);
const FIRST_RETRY_MS = 200;
const LAST_RETRY_MS = scaled(10_000);

/** Returns the milliseconds after which it should run again though nothing has changed. */
export type Reconcile = (namespace: string, name: string) => Promise<number | undefined>;

/** An object has changed or gone since it was read, which is no fault. */
const isStale = (error: unknown): boolean =>
  error instanceof KubernetesError && (error.status === 409 || error.status === 404);

/** Reconciles each object that is added, never twice at a time, and again after a failure. */
export class Queue {
  private readonly waiting = new Set<string>();
  /** Those of `waiting` that go before the others. */
  private readonly first = new Set<string>();
  private readonly soon = new Set<string>();
  private readonly running = new Set<string>();
  private readonly failures = new Map<string, number>();
  private readonly timers = new Map<string, NodeJS.Timeout>();

  constructor(
    private readonly kind: string,
    private readonly reconcile: Reconcile,
    private readonly signal: AbortSignal,
    private readonly log: Log,
  ) {}

  add(namespace: string | undefined, name: string | undefined, { first = false } = {}): void {
    if (!namespace || !name) return;
    if (first) this.first.add(`${namespace}/${name}`);
    this.enqueue(`${namespace}/${name}`);
  }

  /** For changes that come in bursts, which one reconciliation will do for. */
  addSoon(namespace: string | undefined, name: string | undefined): void {
    const key = `${namespace}/${name}`;
    if (this.soon.has(key)) return;
    this.soon.add(key);
    setTimeout(() => this.soon.delete(key) && this.add(namespace, name), SOON_MS).unref();
  }

  private enqueue(key: string): void {
    this.waiting.add(key);
    queueMicrotask(() => this.startNext());
  }

  private startNext(): void {
    for (const keys of [this.first, this.waiting])
      for (const key of keys) {
        if (this.running.size === WORKERS || this.signal.aborted) return;
        if (!this.running.has(key)) void this.run(key);
      }
  }

  private async run(key: string): Promise<void> {
    this.waiting.delete(key);
    this.first.delete(key);
    this.running.add(key);
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
    const failures = this.failures.get(key) ?? 0;
    this.failures.delete(key);
    const [namespace = '', name = ''] = key.split('/');
    const afterMs = await this.reconcile(namespace, name).catch((error: unknown) => {
      this.log[isStale(error) ? 'debug' : 'warn']({ [this.kind]: key }, messageOf(error));
      this.failures.set(key, failures + 1);
      return Math.min(FIRST_RETRY_MS * 2 ** failures, LAST_RETRY_MS);
    });
    if (afterMs !== undefined) this.timers.set(key, setTimeout(() => this.enqueue(key), afterMs).unref());
    this.running.delete(key);
    this.startNext();
  }
}
