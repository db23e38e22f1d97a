import type { MachineSummary } from '../../contract/schema/overview.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { agentsOf } from '../agents/index.ts';
import { powerStatuses } from '../bmc/index.ts';
import { summarizeHardware } from '../hardware/index.ts';
import { summarizeWorkflows } from '../workflows/index.ts';

export interface Summaries {
  machines: MachineSummary[];
  /** The id of the workflow in each machine's `work`, by the machine's id. */
  workflows: Map<string, string>;
}

/** Of the machines with these ids, or of all. */
export async function summarizeMachines(db: Queryable, ids?: string[]): Promise<Summaries> {
  const [records, workflows] = await Promise.all([summarizeHardware(db, ids), summarizeWorkflows(db, ids)]);
  const rows = records.map(({ spec, summary: { id } }) => ({ id, spec }));
  const [agents, power] = await Promise.all([
    agentsOf(
      db,
      rows.map(({ id }) => id),
    ),
    powerStatuses(db, rows),
  ]);
  const machines = records.map(({ summary }) => {
    const { state, trouble, failure } = power.get(summary.id) ?? {};
    const connected = agents.get(summary.id)?.connected || undefined;
    return {
      ...summary,
      connected,
      power: state,
      bmcTrouble: trouble,
      powerFailure: failure,
      work: workflows.get(summary.id)?.work,
    };
  });
  return { machines, workflows: new Map([...workflows].map(([machine, { id }]) => [machine, id])) };
}
