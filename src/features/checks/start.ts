import { milliseconds } from '../../contract/protocol/scalars.ts';
import { canCutPower, parseBmcAddress } from '../../contract/schema/bmc.ts';
import { IngotError, needsConfirmation } from '../../contract/schema/errors.ts';
import type { HardwareCheckOptions } from '../../contract/schema/hardware-check.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { BmcError, type Bmcs, bmcUserOf } from '../bmc/index.ts';
import { type HardwareRow, requireAllowed, storeTransition } from '../hardware/index.ts';
import { lockMachine } from '../power/index.ts';
import { knownResults } from './stages.ts';
import { addCheck } from './store.ts';

/** Call it before `startCheck`, outside its transaction: it may resolve names. Each command checks this again. */
export async function requireOwnBmc(bmcs: Bmcs, machine: HardwareRow): Promise<void> {
  await bmcs.assertOwn(bmcUserOf(machine)).catch((error: unknown) => {
    throw error instanceof BmcError ? new IngotError('conflict', error.message) : error;
  });
}

/** From here until the check ends, no claim, workflow, wipe or reconciler touches the machine. */
export async function startCheck(tx: Transaction, id: string, options: HardwareCheckOptions): Promise<void> {
  const machine = await lockMachine(tx, id);
  if (!machine) throw new IngotError('not_found', 'the machine has just been deleted');
  requireAllowed({ ...machine, workflow: machine.run?.name }, 'check');
  const { name, spec, status } = machine;
  if (canCutPower(spec.bmc) && !options.confirm)
    throw needsConfirmation(
      `this cuts the power of ${name} up to three times, with no shutdown, and stops whatever runs on it. Ingot writes no disk`,
    );
  const address = spec.bmc?.address;
  const checkId = await addCheck(tx, id, {
    address,
    timeoutMs: milliseconds(options.timeout),
    machine: {
      arch: spec.arch,
      firmware: spec.firmware ?? status.firmware,
      netboot: { enabled: spec.netboot?.enabled, virtualMedia: spec.netboot?.virtualMedia },
      driver: address && parseBmcAddress(address)?.scheme,
    },
    stage: 'login',
    results: knownResults(machine),
  });
  const check = { id: checkId, bootsAgent: true };
  await storeTransition(tx, machine, {
    type: 'check-started',
    message: 'a hardware check has begun',
    status: { check },
  });
}
