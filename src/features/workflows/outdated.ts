import type { Problem } from '../../contract/schema/errors.ts';
import { type HardwareSpec, macsOf } from '../../contract/schema/hardware.ts';
import type { NetworkSpec, NetworkStatus } from '../../contract/schema/network.ts';
import type { WorkflowStatus } from '../../contract/schema/workflow.ts';
import { deferredBatch } from '../../platform/db/batches.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import type { KindRule } from '../../platform/records/rules.ts';
import { isSame } from '../../platform/records/store.ts';
import { findHardware, type HardwareRow, type HardwareRule } from '../hardware/index.ts';
import { allNetworks, type NetworkRow } from '../networks/index.ts';
import { changeSincePlan } from '../templates/index.ts';
import { isNewer, upgradePlan, type VersionedPlan } from './plan-versions.ts';
import { machineView } from './planning.ts';
import type { Run } from './state/run.ts';
import { finish } from './state/steps.ts';

// A plan is fixed, but records go on changing. No machine starts a plan that was made from its old values.

export const outdatedMessage = (machine: string, change: string, workflow: string): string =>
  `${machine} has changed since ${workflow} was planned: ${change}. Create a new workflow`;

/** Fails each run that one of these machines is about to start, if the machine's record or Network has changed. */
export async function refuseOutdated(tx: Queryable, machines: HardwareRow[], runs: Map<string, Run>): Promise<void> {
  let networks: NetworkRow[] | undefined;
  for (const row of machines) {
    const run = runs.get(row.id);
    const context = run?.current();
    if (!run || context?.worker.hardwareId !== row.id || context.worker.started) continue;
    networks ??= await allNetworks(tx);
    const change = changeSincePlan(run.plan, context.step.worker, machineView(row, networks));
    if (change) finish(run, 'failed', 'refused', outdatedMessage(row.name, change, run.name));
  }
}

interface Unfinished {
  hardwareId: string;
  plan: VersionedPlan;
  workers: WorkflowStatus['workers'];
}

/** A warning for each of these machines, or of all, whose unfinished workflow is outdated. By the machine's id. */
async function outdatedWork(tx: Queryable, hardwareIds?: string[]): Promise<Map<string, Problem>> {
  const rows = await tx.query<Unfinished>(
    `select a.hardware_id as "hardwareId", w.plan, w.status->'workers' as workers
     from assignments a join workflows w on w.id = a.workflow_id where $1::uuid[] is null or a.hardware_id = any($1)`,
    [hardwareIds],
  );
  const byMachine = new Map(rows.filter(({ plan }) => !isNewer(plan)).map((row) => [row.hardwareId, row]));
  if (byMachine.size === 0) return new Map();
  const networks = await allNetworks(tx);
  const warnings = new Map<string, Problem>();
  for (const row of await findHardware(tx, { ids: [...byMachine.keys()] })) {
    const { plan: stored, workers } = byMachine.get(row.id) as Unfinished;
    const plan = upgradePlan(stored);
    const workflow = plan.workflow.name;
    const [worker = '', state] = Object.entries(workers).find(([, { hardwareId }]) => hardwareId === row.id) ?? [];
    const change = changeSincePlan(plan, worker, machineView(row, networks));
    if (!change) continue;
    const fate = state?.started ? 'goes on with the old values' : 'will be refused';
    warnings.set(row.id, {
      message: `${workflow} ${fate}, because ${row.name} has changed since it was planned: ${change}`,
      hint: `Create a new workflow, after: ingot workflow cancel ${workflow}`,
    });
  }
  return warnings;
}

const outdatedWorkOf = deferredBatch(async (tx: Transaction, ids: string[]) => {
  const warnings = await outdatedWork(tx, ids);
  return ids.map((id) => warnings.get(id));
});

function outdatedSeed({ name, spec: before, status }: HardwareRow, spec: HardwareSpec): Problem | undefined {
  const seeded = ({ interfaces, hostname, netboot }: HardwareSpec): object => [interfaces, hostname, netboot?.vlan];
  if (!status.installed || isSame(seeded(before), seeded(spec))) return undefined;
  const lost = macsOf(before).filter((mac) => !macsOf(spec).includes(mac));
  const message =
    lost.length > 0
      ? `${name} is installed, and its seed has the old MAC ${lost.join(', ')}, so its system will not set up a new port`
      : `${name} is installed, and its seed has the old ${before.hostname === spec.hostname ? 'interfaces' : 'host name'}`;
  const hint = `Change the network settings in that system too, or run: ingot hardware reinstall ${name}`;
  return { field: 'spec.interfaces', message, hint };
}

const MAX_WARNINGS = 20;

/** Warns of what a change to a machine outdates: an unfinished workflow, or the installed system's seed. */
export const hardwareOutdatedRule: HardwareRule = {
  async admit({ tx, id, existing, warn }, { spec }) {
    if (!existing || isSame(existing.spec, spec)) return undefined;
    const work = outdatedWorkOf(tx, id);
    return async () => {
      for (const warning of [await work(), outdatedSeed(existing, spec)]) if (warning) warn(warning);
    };
  },
};

const allOutdatedWork = deferredBatch(async (tx: Transaction, items: null[]) => {
  const warnings = [...(await outdatedWork(tx)).values()];
  const more = warnings.splice(MAX_WARNINGS).length;
  if (more > 0) warnings.push({ message: `${more} more workflows are outdated in the same way` });
  return items.map(() => warnings);
});

/** Warns of the unfinished workflows that a change to a Network outdates. */
export const networkOutdatedRule: KindRule<NetworkSpec, NetworkStatus> = {
  async admit({ tx, warn }) {
    const warnings = allOutdatedWork(tx, null);
    // The first Network of the request gives all the warnings.
    return async () => (await warnings()).splice(0).forEach(warn);
  },
};
