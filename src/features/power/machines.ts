import { choosesBoot, type PowerState } from '../../contract/schema/bmc.ts';
import { formatProblem } from '../../contract/schema/errors.ts';
import type { Phase } from '../../contract/schema/lifecycle.ts';
import { prepared, type Queryable, RetryTransaction, type Transaction } from '../../platform/db/database.ts';
import {
  allows,
  type HardwareRow,
  isClean,
  lockHardware,
  mayBeRunning,
  problemWith,
  readHardware,
} from '../hardware/index.ts';
import { lockRuns, mayCutPower, type PowerNeed, type Run } from '../workflows/index.ts';
import type { PowerRequest } from './steps.ts';

/** All that decides what may be done to a machine now. */
export interface Facts extends Pick<HardwareRow, 'id' | 'name' | 'spec' | 'status'> {
  phase: Phase;
  wantedPower: 'on' | 'off' | null;
  workflowId: string | null;
  need: PowerNeed | null;
  isActing: boolean;
  hasAgent: boolean;
  /** An agent has connected since the machine was last seen to be off. */
  hasBooted: boolean;
  now: Date;
}

const FACTS = prepared(`
  select h.id, h.phase, case when ${allows('maintain-power')} then h.wanted_power end as "wantedPower",
    a.workflow_id as "workflowId",
    case when a.due_at > now() then a.power end as need, a.attempt_id is not null as "isActing",
    g.stream_id is not null as "hasAgent", coalesce(g.boot_id <> '', false) as "hasBooted", clock_timestamp() as now
  from hardware h left join assignments a on a.hardware_id = h.id left join agents g on g.hardware_id = h.id
  where h.id = any($1)`);

export async function readFacts(db: Queryable, id: string): Promise<Facts | undefined> {
  return (await factsOf(db, await readHardware(db, [id]))).get(id);
}

async function factsOf(db: Queryable, rows: HardwareRow[]): Promise<Map<string, Facts>> {
  const found = await db.query<Facts>(FACTS, [rows.map(({ id }) => id)]);
  const statuses = new Map(rows.map(({ id, name, spec, status }) => [id, { name, spec, status }]));
  return new Map(found.map((facts) => [facts.id, { ...facts, ...statuses.get(facts.id) }]));
}

export interface Locked {
  facts: Facts;
  row: HardwareRow;
  /** Its unfinished workflow. */
  run: Run | undefined;
}

/** Locks machines' workflows and then their records, as the engine does, so that no action starts until the commit. */
export async function lockMachines(tx: Transaction, ids: string[]): Promise<Locked[]> {
  const byId = <T extends { id: string }>(items: T[]): Map<string, T> => new Map(items.map((item) => [item.id, item]));
  const runs = byId(await lockRuns(tx, [], ids));
  const rows = byId(await lockHardware(tx, ids));
  const known = await factsOf(tx, [...rows.values()]);
  return ids.flatMap((id) => {
    const [row, facts] = [rows.get(id), known.get(id)];
    if (!row || !facts) return [];
    const run = runs.get(facts.workflowId ?? '');
    if (facts.workflowId && !run) throw new RetryTransaction();
    return { facts, row, run };
  });
}

export async function lockMachine(tx: Transaction, id: string): Promise<Locked | undefined> {
  return (await lockMachines(tx, [id]))[0];
}

export const cutsPower = ({ operation }: Pick<PowerRequest, 'operation'>): boolean =>
  operation !== 'on' && operation !== 'arm';

/** Whether the reason for a request still stands. */
export function isWanted({ by, key, workflowId, operation, unlessAgent }: PowerRequest, facts: Facts): boolean {
  switch (by) {
    case 'operator':
      return true;
    case 'workflow':
      return facts.workflowId === workflowId && facts.need?.key === key && !(unlessAgent && facts.hasAgent);
    case 'reconciler':
      return !facts.workflowId && facts.wantedPower === operation;
    case 'wipe':
      return facts.status.wipe?.id === key && (facts.phase === 'retired' || facts.phase === 'quarantined');
  }
}

/** Why a request may not be carried out, whoever wants it. */
export function objectionTo(request: PowerRequest, machine: Facts): string | undefined {
  const { name, spec, isActing } = machine;
  if (!spec.bmc) return `${name} has no BMC. Give it one with: ingot hardware set-bmc ${name}`;
  if (request.boot && !choosesBoot(spec.bmc)) return `${spec.bmc.address} cannot choose what ${name} boots`;
  const problem = problemWith(machine, cutsPower(request) || request.by !== 'operator' ? 'control-power' : 'power-on');
  if (problem) return formatProblem(problem);
  if (cutsPower(request) && isActing) return `${name} is running an action. Cancel its workflow first`;
  return undefined;
}

/** Whether a person has agreed that this request may stop whatever the machine runs. */
function isConfirmed({ by, unconfirmed }: PowerRequest, { facts, run }: Locked): boolean {
  switch (by) {
    case 'operator':
      return !unconfirmed;
    case 'workflow':
      return run !== undefined && mayCutPower(run, facts.id);
    // The erasure that it belongs to was confirmed.
    case 'wipe':
      return true;
    case 'reconciler':
      return false;
  }
}

/** `power` is what the BMC says now. */
export function lacksConfirmation(request: PowerRequest, machine: Locked, power: PowerState): boolean {
  const { hasAgent, status } = machine.facts;
  return (
    cutsPower(request) && mayBeRunning({ power, hasAgent, isClean: isClean(status) }) && !isConfirmed(request, machine)
  );
}
