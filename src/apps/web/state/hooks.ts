import { useEffect, useState } from 'preact/hooks';
import type { Query } from '../../client/client.ts';
import { isUnreachable, listAll, randomId, request } from './api.ts';
import { changes, now } from './live.ts';
import { sleep } from './stream.ts';

const MIN_RELOAD_GAP_MS = 400;

export interface Loaded<T> {
  data?: T;
  error?: unknown;
}

export interface Refresh {
  /** Load again when a record of one of these kinds changes. */
  kinds?: string[];
  /** Also load again at this interval, for data that changes without a notification. */
  everyMs?: number;
  /** Never load again. What a user is about to confirm must not change while they read it. */
  once?: boolean;
}

/**
 * The result of `load`, kept up to date. `key` identifies the data. The last result stays while the server is
 * unreachable. The signal aborts when the key changes or the component unmounts.
 */
export function useLoad<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  { kinds = [], everyMs, once }: Refresh = {},
): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    let [running, stale] = [false, false];
    const reload = async (): Promise<void> => {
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
        await sleep(MIN_RELOAD_GAP_MS);
      }
      running = false;
    };
    void reload();
    const timer = everyMs && setInterval(() => document.hidden || reload(), everyMs);
    const unsubscribe = changes.subscribe((changed) => {
      if (once) return;
      if (changed === 'all' || changed.some((kind) => kinds.includes(kind))) void reload();
    });
    return () => {
      stop.abort();
      clearInterval(timer);
      unsubscribe();
    };
  }, [key]);
  return state.key === key ? state : {};
}

export function useGet<T>(path: string, refreshOptions?: Refresh, query?: Query): Loaded<T> {
  return useLoad(JSON.stringify([path, query]), (signal) => request<T>('GET', path, { query, signal }), refreshOptions);
}

/** Every page of a list. */
export function useList<T>(path: string, refreshOptions?: Refresh, query?: Query): Loaded<T[]> {
  return useLoad(JSON.stringify([path, query]), (signal) => listAll<T>(path, query, signal), refreshOptions);
}

interface Task {
  busy: boolean;
  error?: unknown;
  run(work: () => Promise<unknown>): void;
}

/** Tracks an operation that the user starts, and runs one at a time. */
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
export function useDebounced(value: string, ms = 350): string {
  const [debounced, setDebounced] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setDebounced(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return debounced;
}

/** The server's time. The component renders again every `everyMs`. */
export function useNow(everyMs: number | undefined): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = everyMs && setInterval(() => tick(now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now();
}

/** An idempotency key that stays the same while the component is mounted, so that a repeated request has no effect. */
export function useRequestKey(bytes = 16): string {
  return useState(() => randomId(bytes))[0];
}
