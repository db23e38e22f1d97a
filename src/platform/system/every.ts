import { setTimeout as sleep } from 'node:timers/promises';

/** Runs `work` now and then after each pause, never twice at once. The result stops it and waits for the last run. */
export function every(
  pauseMs: number,
  work: () => Promise<void>,
  onError: (error: unknown) => void,
): () => Promise<void> {
  const stop = new AbortController();
  const loop = (async (): Promise<void> => {
    while (!stop.signal.aborted) {
      await work().catch(onError);
      await sleep(pauseMs, undefined, { signal: stop.signal }).catch(() => undefined);
    }
  })();
  return () => {
    stop.abort();
    return loop;
  };
}
