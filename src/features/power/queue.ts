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
  run(hardwareId: string): Promise<void>;
}

const MAX_BMCS = 256;
// Routine checks of dead BMCs must not use up the slots of work that someone waits for.
const MAX_ROUTINE = 64;

/** Runs all that is due on BMCs: one operation at a time on each, the earlier kinds first and routine work last. */
export function bmcQueue(bmcs: Bmcs, operations: BmcOperation[], log: Log): Controller {
  /** By the BMC's endpoint. */
  const running = new Map<string, Promise<void>>();
  let routines = 0;
  const start = (operation: BmcOperation, { id, routine }: DueMachine, endpoint: string): void => {
    routines += Number(routine);
    const report = (error: unknown): void => {
      const level = error instanceof TryAgainLater ? 'debug' : 'error';
      log[level]({ error: messageOf(error), hardware: id }, 'cannot call a BMC; trying again');
    };
    const release = (): void => {
      running.delete(endpoint);
      routines -= Number(routine);
    };
    running.set(endpoint, operation.run(id).catch(report).finally(release));
  };
  return {
    name: 'find the work that is due on BMCs',
    // A power request that waits for its machine is looked at again after a thirtieth of the timeout.
    everyMs: Math.min(1000, Math.max(100, bmcs.settings.timeoutMs / 30)),
    topics: ['Hardware', POWER_TOPIC],
    async run({ signal }) {
      const due: [BmcOperation, DueMachine][] = [];
      for (const operation of operations) for (const machine of await operation.due()) due.push([operation, machine]);
      for (const [operation, machine] of due.sort(([, a], [, b]) => Number(a.routine) - Number(b.routine))) {
        if (signal.aborted || running.size >= MAX_BMCS || (machine.routine && routines >= MAX_ROUTINE)) return;
        const endpoint = machine.bmc ? endpointOf(machine.bmc) : machine.id;
        if (!running.has(endpoint)) start(operation, machine, endpoint);
      }
    },
    stop() {
      bmcs.stop();
      return Promise.all(running.values());
    },
  };
}
