import { isUnreachable } from './api.ts';

const RETRY_MS = 1000;

export function sleep(ms: number): Promise<void> {
  return new Promise((done) => setTimeout(done, ms));
}

/**
 * Calls `read` again whenever its stream breaks, until it resolves to true or the returned function is called.
 * A hidden tab closes its streams, because all tabs share the browser's six connections to the server.
 */
export function readWithRetry(
  read: (signal: AbortSignal) => Promise<boolean>,
  onError?: (error: unknown) => void,
): () => void {
  let stop = new AbortController();
  const run = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      try {
        if (await read(signal)) return;
      } catch (error) {
        if (signal.aborted) return;
        if (!isUnreachable(error)) return onError?.(error);
      }
      await sleep(RETRY_MS);
    }
  };
  const restart = (): void => {
    stop.abort();
    stop = new AbortController();
    if (!document.hidden) void run(stop.signal);
  };
  restart();
  document.addEventListener('visibilitychange', restart);
  return () => {
    document.removeEventListener('visibilitychange', restart);
    stop.abort();
  };
}
