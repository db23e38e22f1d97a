import { powerOff } from '../../../src/contract/protocol/actions/power-off.ts';
import { runProgram } from '../disk/program.ts';
import { implement } from './action.ts';

export const powerOffAction = implement(powerOff, async (_input, { host }) => ({
  async leave() {
    if (host.inBootImage) await runProgram('poweroff', ['-f']);
  },
}));
