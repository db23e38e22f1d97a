import { setTimeout as sleep } from 'node:timers/promises';
import type { Bmcs, Visit, VisitOptions } from '../../bmc/bmcs.ts';
import type { Driver } from '../../bmc/driver.ts';
import type { Transaction } from '../../db/database.ts';
import type { HardwareRow } from '../../hardware/kind.ts';
import { storeMove } from '../../hardware/moves.ts';
import { type BmcCheck, choosesBoot, type PowerOptions, type PowerRequestView } from '../../schema/bmc.ts';
import { IngotError } from '../../schema/errors.ts';
import type { HardwareSpec } from '../../schema/hardware.ts';
import { IDLE_AGENT_PHASES } from '../../schema/lifecycle.ts';
import { bootWork } from '../../workflows/boot-work.ts';
import { type Facts, lockMachine, objectionTo } from './facts.ts';
import { addRequest } from './requests.ts';
import type { PowerRequest } from './steps.ts';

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

/** Stores an operator's request for the reconciler to carry out, and in the pool also the state to keep from then on. */
export async function requestPower(
  tx: Transaction,
  id: string,
  { operation, boot }: PowerOptions,
): Promise<PowerRequestView> {
  const starts = operation === 'on' || operation === 'cycle';
  if (boot && !starts) throw new IngotError('invalid', 'a boot device needs the operation on or cycle');
  const locked = await lockMachine(tx, id);
  if (!locked) throw new IngotError('not_found', 'the machine has just been deleted');
  const { facts, row } = locked;

  const power = preferenceAfter(operation, facts);
  if (power !== row.spec.power) {
    const message = power ? `to be kept ${power}` : 'its power is up to the reconciler';
    await storeMove(tx, row, { type: 'power-preference', message, spec: { power } });
  }
  if (operation === 'auto') return { id, operation, state: 'done', message: 'its power is up to the reconciler' };

  // Its disk may be first in the boot order, and may hold an OS that must not run again.
  const needsAgent = (await bootWork(tx, [id]))[0]?.bootsAgent ?? IDLE_AGENT_PHASES.includes(facts.phase);
  const netboots = starts && needsAgent && choosesBoot(row.spec.bmc);
  const request: PowerRequest = { by: 'operator', operation, boot: boot ?? (netboots ? 'network' : undefined) };
  const objection = objectionTo(request, facts);
  if (objection) throw new IngotError('conflict', objection);
  return { id: await addRequest(tx, id, request), operation, state: 'pending', message: '' };
}

/** Logs in and reads the power state, once, and then does `more`. It changes no power. */
export async function checkBmc(
  bmcs: Bmcs,
  machine: HardwareRow,
  options: VisitOptions,
  more?: (driver: Driver) => Promise<void>,
): Promise<BmcCheck> {
  const work = async ({ read, driver }: Visit): Promise<void> => {
    await read();
    await more?.(driver);
  };
  const known = { name: machine.name, address: machine.spec.bmc?.address, power: 'unknown' } as const;
  if (!known.address) return { ...known, result: 'no-bmc' };
  for (
    const deadline = performance.now() + 2 * bmcs.settings.timeoutMs;
    performance.now() < deadline;
    await sleep(100)
  ) {
    const visited = await bmcs.visit(machine, work, options);
    if (visited?.error) return { ...known, result: visited.error.trouble, message: visited.error.message };
    if (visited) return { ...known, result: 'ok', power: visited.state ?? 'unknown' };
  }
  return { ...known, result: 'busy', message: 'other calls to this BMC did not end in time' };
}
