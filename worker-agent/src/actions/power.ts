import { powerOff } from '../../../src/contract/protocol/actions/power-off.ts';
import { reboot } from '../../../src/contract/protocol/actions/reboot.ts';
import type { ActionContext, ActionResult } from '../context.ts';
import { runProgram } from '../system/program.ts';
import { implement } from './action.ts';

/** The program is forced, because the boot image has no init system to ask. */
function leaveBy(program: string, { host }: ActionContext): ActionResult {
  return {
    async leave() {
      if (host.inBootImage) await runProgram(program, ['-f']);
    },
  };
}

export const rebootAction = implement(reboot, async (_input, context) => leaveBy('reboot', context));
export const powerOffAction = implement(powerOff, async (_input, context) => leaveBy('poweroff', context));
