import { randomUUID } from 'node:crypto';
import { choosesBoot, type PowerOptions, type PowerResults } from '../../contract/schema/bmc.ts';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { IDLE_AGENT_PHASES } from '../../contract/schema/lifecycle.ts';
import type { PowerAction } from '../../contract/schema/power.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { type HardwareRow, mayBeRunning, selectTargets, storeTransitions, type Transition } from '../hardware/index.ts';
import { bootWork, lastConditions } from '../workflows/index.ts';
import { cutsPower, type Facts, lockMachines, objectionTo } from './machines.ts';
import { addRequests, type NewRequest } from './requests.ts';
import { storeResults } from './results.ts';
import type { PowerRequest } from './steps.ts';

const UP_TO_RECONCILER = 'its power is up to the reconciler';

/** The `spec.power` that keeps the reconciler from undoing the operation. */
function preferenceAfter(
  operation: PowerOptions['operation'],
  { spec, status, phase, workflowId }: Facts,
): HardwareSpec['power'] {
  if (operation === 'auto') return undefined;
  if (status.standing !== 'accepted' || workflowId) return spec.power;
  if (operation.endsWith('off')) return 'off';
  return phase === 'available' || spec.power === 'on' ? 'on' : undefined;
}

/** What the machines were last known to do decides here. The BMC's word decides again when the command is sent. */
async function requireConfirmation(tx: Transaction, machines: HardwareRow[]): Promise<void> {
  const conditions = await lastConditions(tx, machines);
  const names = machines.flatMap(({ id, name }) => {
    const condition = conditions.get(id);
    return condition && mayBeRunning(condition) ? name : [];
  });
  if (names.length === 0) return;
  const count = names.length === 1 ? 'a machine' : `${names.length} machines`;
  const message = `this cuts the power of ${count} that may be running a system: ${names.join(', ')}`;
  throw refusal('confirmation_required', [{ message, hint: 'To confirm, pass --yes, or send confirm: true' }]);
}

function preferenceTransition({ operation }: PowerOptions, facts: Facts): Transition | undefined {
  const power = preferenceAfter(operation, facts);
  if (power === facts.spec.power) return undefined;
  return { type: 'power-preference', message: power ? `to be kept ${power}` : UP_TO_RECONCILER, spec: { power } };
}

/**
 * Stores an operator's request for each machine, for the reconciler to carry out, and in the pool also the state to
 * keep from then on. A machine that refuses has a failed result. `batch` is the id of the action's audit entry.
 */
export async function requestPower(tx: Transaction, action: PowerAction, batch: number): Promise<PowerResults> {
  const { operation, boot } = action;
  const starts = operation === 'on' || operation === 'cycle';
  if (boot && !starts) throw new IngotError('invalid', 'a boot device needs the operation on or cycle');
  const ids = await selectTargets(tx, action);
  const machines = await lockMachines(tx, ids);
  if (machines.length === 0)
    throw new IngotError('not_found', 'no machine matches. See what there is with: ingot hardware list');
  const work = await bootWork(
    tx,
    machines.map(({ row }) => row),
  );
  // To name a machine and the operation is to confirm it. A selector may match more than its user thinks.
  const unconfirmed = (!action.hardware && !action.confirm) || undefined;

  const items: PowerResults['items'] = [];
  const requests: NewRequest[] = [];
  const transitions: [HardwareRow, Transition][] = [];
  const toCut: HardwareRow[] = [];
  for (const { facts, row } of machines) {
    const item = { id: randomUUID(), hardwareId: row.id, name: row.name, operation };
    if (operation === 'auto') {
      items.push({ ...item, state: 'done', message: UP_TO_RECONCILER });
    } else {
      // Its disk may be first in the boot order, and may hold an OS that must not run again.
      const needsAgent = work.get(row.id)?.bootsAgent ?? IDLE_AGENT_PHASES.includes(facts.phase);
      const device = boot ?? (starts && needsAgent && choosesBoot(row.spec.bmc) ? 'network' : undefined);
      const request: PowerRequest = { by: 'operator', operation, boot: device, unconfirmed };
      const objection = objectionTo(request, facts);
      items.push({ ...item, state: objection ? 'failed' : 'pending', message: objection ?? '' });
      if (objection) continue;
      requests.push({ id: item.id, hardwareId: row.id, request });
      if (cutsPower(request)) toCut.push(row);
    }
    const transition = preferenceTransition(action, facts);
    if (transition) transitions.push([row, transition]);
  }
  if (unconfirmed) await requireConfirmation(tx, toCut);
  await storeTransitions(tx, transitions);
  await addRequests(tx, requests);
  await storeResults(tx, { batch, items });
  return { batch, items };
}
