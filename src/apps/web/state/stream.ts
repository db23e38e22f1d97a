import { isUnreachable } from './api.ts';

const RETRY_MS = 1000;

export interface Reading {
  /** Reads the stream once, and says whether that was all. */
  read(signal: AbortSignal): Promise<boolean>;
  refused?(error: unknown): void;
}

export function pause(ms: number): Promise<void> {
  return new Promise((done) => setTimeout(done, ms));
}

/**
 * Reads a stream, and again whenever it breaks, until the returned function is called. A tab that is out of sight
 * lets its streams go, because all tabs share the browser's six connections to the server.
 */
export function keepReading({ read, refused }: Reading): () => void {
  let stop = new AbortController();
  const run = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      try {
        if (await read(signal)) return;
      } catch (error) {
        if (signal.aborted) return;
        if (!isUnreachable(error)) return refused?.(error);
      }
      await pause(RETRY_MS);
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
