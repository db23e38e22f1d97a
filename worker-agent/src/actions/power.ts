import { powerOff } from '../../../src/contract/protocol/actions/power-off.ts';
import { reboot } from '../../../src/contract/protocol/actions/reboot.ts';
import type { ActionContext, ActionResult } from '../context.ts';
import { guardBootOrder } from '../disk/boot/entries.ts';
import { runProgram } from '../system/program.ts';
import { implement } from './action.ts';

/** The program is forced, because the boot image has no init system to ask. */
async function leaveBy(program: string, context: ActionContext): Promise<ActionResult> {
  return {
    warnings: await guardBootOrder(context),
    async leave() {
      if (context.host.inBootImage) await runProgram(program, ['-f']);
    },
  };
}

export const rebootAction = implement(reboot, async (_input, context) => leaveBy('reboot', context));
export const powerOffAction = implement(powerOff, async (_input, context) => leaveBy('poweroff', context));
