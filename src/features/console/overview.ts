import { setTimeout as sleep } from 'node:timers/promises';
import type { MachineSummary, Overview } from '../../contract/schema/overview.ts';
import type { Database } from '../../platform/db/database.ts';
import { Inbox } from '../../platform/db/inbox.ts';
import { isUuid } from '../../platform/records/store.ts';
import { OBSERVED_TOPIC } from '../hardware/index.ts';
import { OUTPUT_TOPIC } from '../workflows/index.ts';
import { summarizeMachines } from './summaries.ts';

const MACHINES_PER_LINE = 500;
const HEARTBEAT_MS = 5000;
/** However busy the fleet is, a reader costs the database a few queries in this time. */
const PAUSE_MS = 250;

/** Which machines a reader has, and which workflow each one shows. */
class Sent {
  private readonly machines = new Map<string, string | undefined>();

  constructor(private readonly db: Database) {}

  async read(ids?: string[]): Promise<{ machines: MachineSummary[]; gone: string[] }> {
    if (ids?.length === 0) return { machines: [], gone: [] };
    const { machines, workflows } = await summarizeMachines(this.db, ids);
    const present = new Set(machines.map(({ id }) => id));
    for (const id of present) this.machines.set(id, workflows.get(id));
    return { machines, gone: ids?.filter((id) => !present.has(id) && this.machines.delete(id)) ?? [] };
  }

  /** The machines that show one of these workflows. A machine that gets a new workflow has a hint of its own. */
  showing(workflows: Set<string>): string[] {
    const ids: string[] = [];
    for (const [id, workflow] of this.machines) if (workflow && workflows.has(workflow)) ids.push(id);
    return ids;
  }
}

/**
 * A summary of every machine, and then each change, with the kinds that changed. It is one stream for all of these
 * because a browser opens only six connections to a server. It ends when changes may have been missed.
 */
export async function* watchOverview(db: Database, kinds: string[], signal: AbortSignal): AsyncGenerator<Overview> {
  const changed = new Set<string>();
  // These two topics belong to a kind too.
  const topics = new Map([
    ...kinds.map((kind) => [kind, kind] as const),
    [OUTPUT_TOPIC, 'Workflow'],
    [OBSERVED_TOPIC, 'Hardware'],
  ]);
  const subscriptions = [...topics].map(([topic, kind]) => db.notifications.subscribe(topic, () => changed.add(kind)));
  const inbox = new Inbox(db.notifications, [...topics.keys()], signal);
  const sent = new Sent(db);
  try {
    let update = await sent.read();
    let kindsChanged: string[] = [];
    let synced = false;
    while (!signal.aborted) {
      do {
        const machines = update.machines.splice(0, MACHINES_PER_LINE);
        synced ||= update.machines.length === 0;
        const [gone, at] = [update.gone.splice(0), new Date().toISOString()];
        yield { at, synced, machines, gone, changed: kindsChanged.splice(0) };
      } while (update.machines.length > 0);

      await sleep(PAUSE_MS);
      const { ids: named, gap } = await inbox.take(HEARTBEAT_MS);
      if (gap) return;
      const ids = named.filter(isUuid);
      kindsChanged = [...changed];
      changed.clear();
      if (!signal.aborted) update = await sent.read([...ids, ...sent.showing(new Set(ids))]);
    }
  } finally {
    for (const unsubscribe of subscriptions) unsubscribe();
  }
}
