import { useEffect, useState } from 'preact/hooks';
import type { Page } from '../../../contract/schema/record.ts';
import type { Query } from '../../client/client.ts';
import { isUnreachable, request } from './api.ts';
import { changes, now } from './live.ts';
import { pause } from './stream.ts';

const MIN_GAP_MS = 400;

export interface Loaded<T> {
  data?: T;
  error?: unknown;
}

export interface Freshness {
  /** Load again when a record of one of these kinds changes. */
  kinds?: string[];
  /** And this often, for what changes without notice. */
  everyMs?: number;
  /** Never load again, for what a user is about to confirm. */
  once?: boolean;
}

/**
 * What `load` gives, kept fresh. `key` names what it loads. While the server is away the last answer stays.
 * The signal ends its requests when the key changes or the component goes.
 */
export function useLoad<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  { kinds = [], everyMs, once }: Freshness = {},
): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    let [running, stale] = [false, false];
    const refresh = async (): Promise<void> => {
      stale = true;
      if (running) return;
      running = true;
      while (!signal.aborted && stale) {
        stale = false;
        try {
          const data = await load(signal);
          if (!signal.aborted) setState({ key, data });
        } catch (error) {
          if (!signal.aborted) setState((last) => (isUnreachable(error) && last.key === key ? last : { key, error }));
        }
        await pause(MIN_GAP_MS);
      }
      running = false;
    };
    void refresh();
    const timer = everyMs && setInterval(() => document.hidden || refresh(), everyMs);
    const unsubscribe = changes.subscribe((changed) => {
      if (once) return;
      if (changed === 'all' || changed.some((kind) => kinds.includes(kind))) void refresh();
    });
    return () => {
      stop.abort();
      clearInterval(timer);
      unsubscribe();
    };
  }, [key]);
  return state.key === key ? state : {};
}

export function useGet<T>(path: string, freshness?: Freshness, query?: Query): Loaded<T> {
  return useLoad(JSON.stringify([path, query]), (signal) => request<T>('GET', path, { query, signal }), freshness);
}

async function listAll<T>(path: string, query: Query | undefined, signal: AbortSignal): Promise<T[]> {
  const items: T[] = [];
  let after: string | undefined;
  do {
    const page = await request<Page<T>>('GET', path, { query: { ...query, limit: 1000, after }, signal });
    items.push(...page.items);
    after = page.next;
  } while (after !== undefined);
  return items;
}

/** Every page of a list. */
export function useList<T>(path: string, freshness?: Freshness, query?: Query): Loaded<T[]> {
  return useLoad(JSON.stringify([path, query]), (signal) => listAll<T>(path, query, signal), freshness);
}

export interface Task {
  busy: boolean;
  error?: unknown;
  run(work: () => Promise<unknown>): void;
}

/** Something that the user starts. */
export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, 'run'>>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: unknown) => setState({ busy: false, error }),
    );
  };
  return { ...state, run };
}

/** The value, once it has stopped changing. */
export function useSettled(value: string, ms = 350): string {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

/** The time, with a new render each time that `everyMs` passes. */
export function useNow(everyMs: number | undefined): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = everyMs && setInterval(() => tick(now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now();
}
