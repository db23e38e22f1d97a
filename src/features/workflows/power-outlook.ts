import { canCutPower, type PowerState } from '../../contract/schema/bmc.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { type Condition, isClean, mayBeRunning, wasWiped } from '../hardware/running.ts';
import { type Plan, stepsOf } from '../templates/plan.ts';

// What new work is likely to do to its machines' power. No BMC is asked; the decision itself is made when one is.

// The members of a claim that installs them stay clean until a workflow writes to them.
const CONDITIONS = `
  select h.id, coalesce(p.state, 'unknown') as power, g.stream_id is not null as "hasAgent",
    exists (select from claims c where c.id = h.claim_id and c.spec->>'template' is not null) and not exists (
      select from workflows w where w.hardware_ids @> array[h.id] and w.status->>'diskWritten' = 'true'
        and w.created_at > (h.status->'wipe'->>'finishedAt')::timestamptz) as "awaitsInstall"
  from hardware h left join agents g on g.hardware_id = h.id left join power p on p.hardware_id = h.id and p.address = h.bmc
  where h.id = any($1)`;

/** By id, for the machines whose power Ingot can cut. `power` is what the BMC last said. */
export async function lastConditions(db: Queryable, machines: HardwareRow[]): Promise<Map<string, Condition>> {
  const statuses = new Map(machines.filter(({ spec }) => canCutPower(spec.bmc)).map(({ id, status }) => [id, status]));
  if (statuses.size === 0) return new Map();
  const rows = await db.query<{ id: string; power: PowerState; hasAgent: boolean; awaitsInstall: boolean }>(
    CONDITIONS,
    [[...statuses.keys()]],
  );
  return new Map(
    rows.map(({ id, power, hasAgent, awaitsInstall }) => {
      const status = statuses.get(id) ?? {};
      const isUnused = awaitsInstall && wasWiped(status) && !status.installed && !status.adoptedAt;
      return [id, { power, hasAgent, isClean: isClean(status) || isUnused }];
    }),
  );
}

/** Only machines in the pool are watched, so any other may have been switched on since it was last seen to be off. */
function isAtRisk({ status }: HardwareRow, condition: Condition | undefined): boolean {
  if (!condition) return false;
  const isWatched = status.standing === 'accepted' && !status.installed;
  return mayBeRunning({ ...condition, power: isWatched ? condition.power : 'unknown' });
}

/** The names of the machines that, if they are on, a workflow would power-cycle or would wait for. */
export async function powerOutlook(
  db: Queryable,
  machines: HardwareRow[],
  confirmed: boolean,
): Promise<{ cycled: string[]; waiting: string[] }> {
  const conditions = await lastConditions(db, machines);
  const names = machines
    .filter((machine) => machine.spec.netboot?.enabled !== false && isAtRisk(machine, conditions.get(machine.id)))
    .map(({ name }) => name);
  return confirmed ? { cycled: names, waiting: [] } : { cycled: [], waiting: names };
}

/** For whoever creates the workflow. `machines` is by worker. */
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
