import type { MachineSummary, Overview } from '../../../contract/schema/overview.ts';
import { lines } from './api.ts';
import { Store } from './store.ts';
import { keepReading } from './stream.ts';

/** The server sends a line every five seconds. */
const SILENCE_MS = 20_000;

/** Every machine, in the order of their names. Undefined until they have all arrived. */
export const fleet = new Store<MachineSummary[] | undefined>(undefined);
export const connection = new Store<'connecting' | 'live' | 'lost'>('connecting');
/** The kinds that have just changed; `all` after a time in which nobody listened. */
export const changes = new Store<string[] | 'all'>([]);

let clockOffset = 0;

/** By the server's clock, which all its timestamps are from. */
export function now(): number {
  return Date.now() + clockOffset;
}

export const byText = new Intl.Collator('en', { numeric: true }).compare;

async function readOverview(signal: AbortSignal): Promise<boolean> {
  const attempt = new AbortController();
  const end = (): void => attempt.abort();
  signal.addEventListener('abort', end);
  let silence = setTimeout(end, SILENCE_MS);
  let known = new Map<string, MachineSummary>();
  let wasSynced = false;
  try {
    for await (const { at, synced, machines, gone, changed } of lines<Overview>('/overview', {
      signal: attempt.signal,
    })) {
      clearTimeout(silence);
      silence = setTimeout(end, SILENCE_MS);
      const reordered = machines.some(({ id, name }) => known.get(id)?.name !== name);
      for (const machine of machines) known.set(machine.id, machine);
      for (const id of gone) known.delete(id);
      if (!synced) continue;

      clockOffset = Date.parse(at) - Date.now();
      if (reordered || !wasSynced) known = new Map([...known].sort(([, a], [, b]) => byText(a.name, b.name)));
      const isBack = !wasSynced && fleet.value !== undefined;
      if (!wasSynced || machines.length + gone.length > 0) fleet.set([...known.values()]);
      if (isBack || changed.length > 0) changes.set(isBack ? 'all' : changed);
      if (!wasSynced) connection.set('live');
      wasSynced = true;
    }
    return false;
  } catch {
    // Nothing on the page is live without this stream, so whatever ended it, it is opened again.
    if (!signal.aborted) connection.set('lost');
    return false;
  } finally {
    clearTimeout(silence);
    signal.removeEventListener('abort', end);
  }
}

/** Keeps `fleet`, `changes` and `connection` current until the returned function is called. */
export function goLive(): () => void {
  const stop = keepReading({ read: readOverview });
  return () => {
    stop();
    fleet.set(undefined);
    connection.set('connecting');
  };
}
