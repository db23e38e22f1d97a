import { setTimeout as sleep } from 'node:timers/promises';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { TryAgainLater } from '../db/errors.ts';
import { Inbox } from '../db/inbox.ts';
import type { Notifications } from '../db/notifications.ts';
import type { Log } from '../system/log.ts';
import { scaled } from '../system/time.ts';

// A busy site sends notifications all the time. A controller rests after each run, to leave most of the CPU to agents.
const REST_PER_RUN_TIME = 3;
const MIN_REST_MS = 50;
const MAX_REST_MS = 1000;

/** Work that a replica repeats for as long as it runs. It reads what to do from the database, so any run may be lost. */
export interface Controller {
  /** What it does, to follow "cannot" in the log. */
  name: string;
  /** The pause between two full runs. */
  everyMs: number;
  /** A notification on one of these starts a run sooner. */
  topics?: string[];
  /** `changed` has the ids that the notifications named. It is absent in a full run, which must look at everything. */
  run(pass: { signal: AbortSignal; changed?: string[] }): Promise<unknown>;
  /** Called after the last run. */
  stop?(): Promise<unknown>;
}

/** Starts a controller, whose runs never overlap. Returns a function that stops it and waits for the last run. */
export function controller(work: Controller, log: Log, notifications?: Notifications): () => Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  const inbox = new Inbox(notifications, work.topics ?? [], signal);
  let lastError: string | undefined;
  const report = (error: unknown): string => {
    const message = messageOf(error);
    // A lost database and a missing key are each reported once, and not by every controller.
    const level = error instanceof TryAgainLater ? 'debug' : error instanceof IngotError ? 'warn' : 'error';
    if (message !== lastError) log[level]({ error: message }, `cannot ${work.name}; trying again`);
    return message;
  };
  const loop = async (): Promise<void> => {
    let changed: string[] | undefined;
    for (let fullRunAt = 0; !signal.aborted; ) {
      const began = performance.now();
      lastError = await work.run({ signal, changed }).then(() => undefined, report);
      const ended = performance.now();
      if (!changed) fullRunAt = ended + scaled(work.everyMs);
      const restMs = Math.min(MAX_REST_MS, Math.max(scaled(MIN_REST_MS), REST_PER_RUN_TIME * (ended - began)));
      if (work.topics) await sleep(restMs, undefined, { signal }).catch(() => undefined);
      const { ids, gap } = await inbox.take(fullRunAt - performance.now());
      changed = gap || ids.length === 0 || performance.now() >= fullRunAt ? undefined : ids;
    }
    await work.stop?.().catch(report);
  };
  const ended = loop();
  return () => {
    stopping.abort();
    return ended;
  };
}

/** Runs `step` for every item even if some fail, so that no record blocks the others. Then throws the first error. */
export async function forEachItem<Item>(
  items: Iterable<Item>,
  signal: AbortSignal,
  step: (item: Item) => Promise<unknown>,
): Promise<void> {
  const errors: unknown[] = [];
  for (const item of items) {
    if (signal.aborted) break;
    await step(item).catch((error: unknown) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0];
}
