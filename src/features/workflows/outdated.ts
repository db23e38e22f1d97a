import { isDeepStrictEqual } from 'node:util';
import type { Problem } from '../../contract/schema/errors.ts';
import { type HardwareSpec, macsOf } from '../../contract/schema/hardware.ts';
import { asStored } from '../../contract/schema/stored.ts';
import type { WorkflowStatus } from '../../contract/schema/workflow.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { deferredBatch } from '../../platform/db/deferred.ts';
import { checkedAfterwards } from '../../platform/records/afterwards.ts';
import type { HardwareRow, hardwareKind } from '../hardware/kind.ts';
import { allNetworks, type networkKind } from '../networks/kind.ts';
import { changeSincePlan } from '../templates/outdated.ts';
import type { Plan } from '../templates/plan.ts';
import { machineView } from './planning.ts';
import type { Run } from './state/run.ts';
import { finish } from './state/steps.ts';

// A plan is frozen, and records go on changing. No machine starts on a plan that was made for what it no longer is.

const MACHINE_COLUMNS = 'h.id, h.name, h.labels, h.spec, h.status';

export const outdatedMessage = (machine: string, change: string, workflow: string): string =>
  `${machine} has changed since ${workflow} was planned: ${change}. Create a new workflow`;

/** Ends the runs that one of these machines is about to start on, if its record or its Network has changed. */
export async function refuseOutdated(tx: Queryable, hardwareIds: string[], runs: Map<string, Run>): Promise<void> {
  const starting = new Map(
    hardwareIds.flatMap((id) => {
      const run = runs.get(id);
      const turn = run?.current();
      return run && turn?.worker.hardwareId === id && !turn.worker.started ? [[id, { run, turn }] as const] : [];
    }),
  );
  if (starting.size === 0) return;
  const networks = await allNetworks(tx);
  const sql = `select ${MACHINE_COLUMNS} from hardware h where id = any($1)`;
  for (const row of await tx.query<HardwareRow>(sql, [[...starting.keys()]])) {
    const { run, turn } = starting.get(row.id) ?? {};
    const change = run && turn && changeSincePlan(run.frozen.plan, turn.step.worker, machineView(row, networks));
    if (change) finish(run, 'failed', 'refused', outdatedMessage(row.name, change, run.name));
  }
}

type Assigned = HardwareRow & {
  workflow: string;
  plan: Pick<Plan, 'workers' | 'uses'>;
  workers: WorkflowStatus['workers'];
};

/** A warning for each of these machines, or of all, whose unfinished workflow is outdated. By the machine's id. */
async function outdatedWork(tx: Queryable, hardwareIds?: string[]): Promise<Map<string, Problem>> {
  const rows = await tx.query<Assigned>(
    `select ${MACHINE_COLUMNS}, w.name as workflow, w.status->'workers' as workers,
       json_build_object('workers', w.plan->'workers', 'uses', w.plan->'uses') as plan
     from assignments a join hardware h on h.id = a.hardware_id join workflows w on w.id = a.workflow_id
     where $1::uuid[] is null or a.hardware_id = any($1) order by h.name`,
    [hardwareIds ?? null],
  );
  const networks = rows.length > 0 ? await allNetworks(tx) : [];
  const warnings = new Map<string, Problem>();
  for (const row of rows) {
    const [worker = '', state] = Object.entries(row.workers).find(([, { hardwareId }]) => hardwareId === row.id) ?? [];
    const change = changeSincePlan(row.plan, worker, machineView(row, networks));
    if (!change) continue;
    const fate = state?.started ? 'goes on with the old values' : 'will be refused';
    warnings.set(row.id, {
      message: `${row.workflow} ${fate}, because ${row.name} has changed since it was planned: ${change}`,
      hint: `Create a new workflow, after: ingot workflow cancel ${row.workflow}`,
    });
  }
  return warnings;
}

const outdatedWorkOf = deferredBatch(async (tx: Transaction, ids: string[]) => {
  const warnings = await outdatedWork(tx, ids);
  return ids.map((id) => warnings.get(id));
});

function outdatedSeed({ name, spec: before, status }: HardwareRow, spec: HardwareSpec): Problem | undefined {
  const seeded = ({ interfaces, hostname, netboot }: HardwareSpec): unknown =>
    asStored([interfaces, hostname, netboot?.vlan]);
  if (!status.installed || isDeepStrictEqual(seeded(before), seeded(spec))) return undefined;
  const lost = macsOf(before).filter((mac) => !macsOf(spec).includes(mac));
  const message =
    lost.length > 0
      ? `${name} is installed, and its seed has the old MAC ${lost.join(', ')}, so its system will not set up a new port`
      : `${name} is installed, and its seed has the old ${before.hostname === spec.hostname ? 'interfaces' : 'host name'}`;
  const hint = `Change the network settings in that system too, or run: ingot hardware reinstall ${name}`;
  return { field: 'spec.interfaces', message, hint };
}

/** Hardware whose change says what it leaves behind: an unfinished workflow, or the installed system's seed. */
export function warningOfOutdatedPlans(kind: typeof hardwareKind): typeof hardwareKind {
  return checkedAfterwards(kind, ({ tx, id, spec, existing, warn }) => {
    if (!existing || isDeepStrictEqual(existing.spec, asStored(spec))) return undefined;
    const work = outdatedWorkOf(tx, id);
    return async () => {
      for (const warning of [await work(), outdatedSeed(existing, spec)]) if (warning) warn(warning);
    };
  });
}

const MAX_WARNINGS = 20;

/** Networks whose change names the unfinished workflows that it outdates. */
export function warningOfOutdatedWork(kind: typeof networkKind): typeof networkKind {
  const once = deferredBatch(async (tx: Transaction, items: null[]) => {
    const warnings = [...(await outdatedWork(tx)).values()];
    const more = warnings.splice(MAX_WARNINGS).length;
    if (more > 0) warnings.push({ message: `${more} more workflows are outdated in the same way` });
    return items.map(() => warnings);
  });
  return checkedAfterwards(kind, ({ tx, warn }) => {
    const warnings = once(tx, null);
    // Whichever Network of the request asks first tells them all.
    return async () => (await warnings()).splice(0).forEach(warn);
  });
}
