import { parseBmcAddress } from '../../contract/schema/bmc.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import type { Log } from '../../platform/system/log.ts';
import { type Bmcs, endpointOf } from '../bmc/index.ts';
import { POWER_TOPIC } from './requests.ts';

/** A machine whose BMC has something to do. */
interface DueMachine {
  id: string;
  /** The BMC's address. */
  bmc: string | null;
  /** Whether nobody is waiting for it. */
  routine: boolean;
}

/** One kind of work on BMCs. It keeps its state in the database, so that any replica can go on with it. */
export interface BmcOperation {
  due(): Promise<DueMachine[]>;
  /** Does a machine's work as far as it can without waiting. Another replica may have done it already. */
  run(hardwareId: string, stopping: AbortSignal): Promise<void>;
}

const MAX_BMCS = 256;
// Routine checks of dead BMCs must not use up the slots of work that someone waits for.
const MAX_ROUTINE = 64;

/** Runs all that is due on BMCs: one operation at a time on each, the earlier kinds first and routine work last. */
export function bmcQueue(bmcs: Bmcs, operations: BmcOperation[], log: Log): Controller {
  /** By the BMC's endpoint. */
  const running = new Map<string, Promise<unknown>>();
  let routines = 0;
  const reportFor =
    (hardware?: string) =>
    (error: unknown): [] => {
      const level = error instanceof TryAgainLater ? 'debug' : 'error';
      log[level]({ error: messageOf(error), hardware }, 'cannot call a BMC; trying again');
      return [];
    };
  const start = (operation: BmcOperation, { id, bmc, routine }: DueMachine, signal: AbortSignal): void => {
    const endpoint = bmc && parseBmcAddress(bmc) ? endpointOf(bmc) : id;
    if (running.has(endpoint)) return;
    routines += Number(routine);

    const release = (): void => {
      running.delete(endpoint);
      routines -= Number(routine);
    };
    running.set(endpoint, operation.run(id, signal).catch(reportFor(id)).finally(release));
  };
  return {
    name: 'find the work that is due on BMCs',
    // A power request that waits for its machine is looked at again after a thirtieth of the timeout.
    everyMs: Math.min(1000, Math.max(100, bmcs.settings.timeoutMs / 30)),
    topics: ['Hardware', POWER_TOPIC],
    async run({ signal }) {
      const due: [BmcOperation, DueMachine][] = [];
      // Neither an operation that fails nor an address that cannot be read holds up the others.
      for (const operation of operations)
        for (const machine of await operation.due().catch(reportFor())) due.push([operation, machine]);
      for (const [operation, machine] of due.sort(([, a], [, b]) => Number(a.routine) - Number(b.routine))) {
        if (signal.aborted || running.size >= MAX_BMCS || (machine.routine && routines >= MAX_ROUTINE)) return;
        start(operation, machine, signal);
      }
    },
    stop() {
      bmcs.stop();
      return Promise.all(running.values());
    },
  };
}
