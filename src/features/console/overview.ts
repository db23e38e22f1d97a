import { setTimeout as sleep } from 'node:timers/promises';
import { idsOf } from '../../contract/schema/collections.ts';
import type { MachineSummary, Overview } from '../../contract/schema/overview.ts';
import type { Database } from '../../platform/db/database.ts';
import { Inbox } from '../../platform/db/inbox.ts';
import { isUuid } from '../../platform/records/store.ts';
import { agentsOf } from '../agents/index.ts';
import { powerStatuses } from '../bmc/index.ts';
import { OBSERVED_TOPIC, summarizeHardware } from '../hardware/index.ts';
import { OUTPUT_TOPIC, summarizeWorkflows } from '../workflows/index.ts';

const MACHINES_PER_LINE = 500;
const HEARTBEAT_MS = 5000;
/** Between two reads for one client, however busy the fleet is. */
const PAUSE_MS = 250;

/** Reads summaries for one client, and remembers which machines the client has. */
class Summaries {
  /** The id of the workflow that each machine shows, by the machine's id. */
  private readonly sent = new Map<string, string | undefined>();
  /** The reverse: by a workflow's id, the machines that show it. */
  private readonly shown = new Map<string, Set<string>>();

  constructor(private readonly db: Database) {}

  /** Of the machines with these ids, or of all. */
  async read(ids?: string[]): Promise<{ machines: MachineSummary[]; gone: string[] }> {
    if (ids?.length === 0) return { machines: [], gone: [] };
    const { db } = this;
    const [records, workflows] = await Promise.all([summarizeHardware(db, ids), summarizeWorkflows(db, ids)]);
    const rows = records.map(({ spec, summary: { id } }) => ({ id, spec }));
    const [agents, powers] = await Promise.all([agentsOf(db, idsOf(rows)), powerStatuses(db, rows)]);
    const machines = records.map(({ summary }) => {
      const { state: power, trouble: bmcTrouble, failure: powerFailure } = powers.get(summary.id) ?? {};
      const connected = agents.get(summary.id)?.connected || undefined;
      return { ...summary, connected, power, bmcTrouble, powerFailure, work: workflows.get(summary.id)?.work };
    });
    const present = new Set(idsOf(rows));
    const gone = ids?.filter((id) => !present.has(id) && this.sent.has(id)) ?? [];
    for (const id of [...present, ...gone]) this.forget(id);
    for (const id of present) this.remember(id, workflows.get(id)?.id);
    return { machines, gone };
  }

  private remember(id: string, workflow: string | undefined): void {
    this.sent.set(id, workflow);
    if (workflow) this.shown.set(workflow, (this.shown.get(workflow) ?? new Set<string>()).add(id));
  }

  private forget(id: string): void {
    const workflow = this.sent.get(id) ?? '';
    this.sent.delete(id);
    const machines = this.shown.get(workflow);
    if (machines?.delete(id) && machines.size === 0) this.shown.delete(workflow);
  }

  /** The machines that show one of these workflows. A machine that gets a new workflow has its own notification. */
  showing(workflows: string[]): string[] {
    return workflows.flatMap((workflow) => [...(this.shown.get(workflow) ?? [])]);
  }
}

/**
 * A summary of every machine, and then each change, with the kinds that changed. It is one stream for all of these
 * because a browser opens only six connections to a server. It ends when changes may have been missed.
 */
export async function* watchOverview(db: Database, kinds: string[], signal: AbortSignal): AsyncGenerator<Overview> {
  const changed = new Set<string>();
  // The kind that each topic's notifications are about.
  const topics = new Map([
    ...kinds.map((kind) => [kind, kind] as const),
    [OUTPUT_TOPIC, 'Workflow'],
    [OBSERVED_TOPIC, 'Hardware'],
  ]);
  const subscriptions = [...topics].map(([topic, kind]) => db.notifications.subscribe(topic, () => changed.add(kind)));
  const inbox = new Inbox(db.notifications, [...topics.keys()], signal);
  const summaries = new Summaries(db);
  try {
    let update = await summaries.read();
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
      if (!signal.aborted) update = await summaries.read([...ids, ...summaries.showing(ids)]);
    }
  } finally {
    for (const unsubscribe of subscriptions) unsubscribe();
  }
}
