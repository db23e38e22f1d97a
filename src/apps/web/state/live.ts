import type { MachineSummary, Overview } from '../../../contract/schema/overview.ts';
import { lines } from './api.ts';
import { Store } from './store.ts';
import { readWithRetry } from './stream.ts';

/** The server sends a line every five seconds, so a silence this long means that the connection is dead. */
const SILENCE_MS = 20_000;

/** Every machine, sorted by name. Undefined until all have arrived. */
export const fleet = new Store<MachineSummary[] | undefined>(undefined);
export const isConnectionLost = new Store(false);
/** The record kinds that have just changed. It is `all` after a reconnect, because changes may have been missed. */
export const changes = new Store<string[] | 'all'>([]);

let clockOffset = 0;

/** The time on the server's clock, for comparing with the server's timestamps. */
export function now(): number {
  return Date.now() + clockOffset;
}

export const compareText = new Intl.Collator('en', { numeric: true }).compare;

async function readOverview(signal: AbortSignal): Promise<boolean> {
  const connection = new AbortController();
  const end = (): void => connection.abort();
  signal.addEventListener('abort', end);
  let silence = setTimeout(end, SILENCE_MS);
  let known = new Map<string, MachineSummary>();
  let wasSynced = false;
  try {
    for await (const { at, synced, machines, gone, changed } of lines<Overview>('/overview', {
      signal: connection.signal,
    })) {
      clearTimeout(silence);
      silence = setTimeout(end, SILENCE_MS);
      const reordered = machines.some(({ id, name }) => known.get(id)?.name !== name);
      for (const machine of machines) known.set(machine.id, machine);
      for (const id of gone) known.delete(id);
      if (!synced) continue;

      clockOffset = Date.parse(at) - Date.now();
      if (reordered || !wasSynced) known = new Map([...known].sort(([, a], [, b]) => compareText(a.name, b.name)));
      const isReconnect = !wasSynced && fleet.value !== undefined;
      if (!wasSynced || machines.length + gone.length > 0) fleet.set([...known.values()]);
      if (isReconnect || changed.length > 0) changes.set(isReconnect ? 'all' : changed);
      if (!wasSynced) isConnectionLost.set(false);
      wasSynced = true;
    }
  } catch {
    // Every live update depends on this stream, so it is reopened after any kind of error.
    if (!signal.aborted) isConnectionLost.set(true);
  } finally {
    clearTimeout(silence);
    signal.removeEventListener('abort', end);
  }
  return false;
}

/** Keeps `fleet`, `changes` and `isConnectionLost` current until the returned function is called. */
export function startLiveUpdates(): () => void {
  const stop = readWithRetry(readOverview);
  return () => {
    stop();
    fleet.set(undefined);
    isConnectionLost.set(false);
  };
}
