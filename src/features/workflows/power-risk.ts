import { type Condition, mayBeRunning } from '../../contract/schema/blocker.ts';
import { canCutPower } from '../../contract/schema/bmc.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { agentsOf } from '../agents/index.ts';
import { powerStatuses } from '../bmc/index.ts';
import { type HardwareRow, isClean, wasWiped } from '../hardware/index.ts';
import { type Plan, stepsOf } from '../templates/index.ts';
import type { Planning } from './planning.ts';

// Predicts from stored state whether new work would cut a running machine's power. The real decision asks the BMC.

/** By id, for the machines whose power Ingot can cut. `power` is what the BMC last reported. */
export async function lastConditions(db: Queryable, all: HardwareRow[]): Promise<Map<string, Condition>> {
  const machines = all.filter(({ spec }) => canCutPower(spec.bmc));
  const power = await powerStatuses(db, machines);
  const agents = await agentsOf(db, idsOf(machines));
  const conditionOf = ({ id, status }: HardwareRow): Condition => ({
    power: power.get(id)?.state ?? 'unknown',
    hasAgent: agents.get(id)?.connected ?? false,
    isClean: isClean(status),
  });
  return new Map(machines.map((machine) => [machine.id, conditionOf(machine)]));
}

/** As `lastConditions`, but a member of a claim with a template counts as clean until a workflow writes to it. */
export async function conditionsForWork(
  db: Queryable,
  machines: HardwareRow[],
  { claims }: Planning,
): Promise<Map<string, Condition>> {
  const conditions = await lastConditions(db, machines);
  const members = machines.filter(
    ({ id, status }) =>
      conditions.has(id) && status.claim && wasWiped(status) && !status.installed && !status.adoptedAt,
  );
  const awaiting = members.length > 0 ? await claims.awaitingInstall(db, members) : [];
  if (awaiting.length === 0) return conditions;
  const unwritten = await db.query<{ id: string }>(
    `select m.id from unnest($1::uuid[], $2::timestamptz[]) as m (id, wiped_at) where not exists (
       select from workflows w where w.hardware_ids @> array[m.id] and w.status->>'diskWritten' = 'true' and w.created_at > wiped_at)`,
    [idsOf(awaiting), awaiting.map(({ status }) => status.wipe?.finishedAt)],
  );
  for (const { id } of unwritten) Object.assign(conditions.get(id) ?? {}, { isClean: true });
  return conditions;
}

/** Only the power of machines in the pool is polled, so any other may have been switched on since it was last seen to be off. */
function isAtRisk({ status }: HardwareRow, condition: Condition | undefined): boolean {
  if (!condition) return false;
  const isPolled = status.standing === 'accepted' && !status.installed;
  return mayBeRunning({ ...condition, power: isPolled ? condition.power : 'unknown' });
}

/** Warnings for the creator of a workflow. `machines` is by worker. */
export function powerWarnings(
  plan: Plan,
  machines: Record<string, HardwareRow>,
  conditions: Map<string, Condition>,
  confirmed: boolean,
): Problem[] {
  const steps = stepsOf(plan);
  return Object.entries(machines).flatMap(([worker, machine]) => {
    const own = steps.filter((step) => step.worker === worker);
    const netboots = machine.spec.netboot?.enabled !== false && own.some(({ definition }) => !definition.onServer);
    const switches = own.some(({ action }) => action.uses === 'power' && action.with.state !== 'on');
    const condition = conditions.get(machine.id);
    if (!(netboots || switches) || !isAtRisk(machine, condition)) return [];
    const { name } = machine;
    const ifOn = condition?.power === 'on' ? `${name} was on when last seen. If it still is` : `if ${name} is on`;
    if (confirmed) return { message: `${ifOn}, it will be power-cycled or switched off, with no shutdown` };
    return {
      message: `${ifOn}, this workflow will wait for confirmation before it cuts the power`,
      hint: `To confirm, run: ingot workflow confirm ${plan.workflow.name}`,
    };
  });
}

/** The names of the machines that, if they are on, a workflow would power-cycle or would wait for. */
export async function machinesAtRisk(db: Queryable, machines: HardwareRow[], planning: Planning): Promise<string[]> {
  const conditions = await conditionsForWork(db, machines, planning);
  return machines
    .filter((machine) => machine.spec.netboot?.enabled !== false && isAtRisk(machine, conditions.get(machine.id)))
    .map(({ name }) => name);
}
