import { reboot } from '../../../src/contract/protocol/actions/reboot.ts';
import { runProgram } from '../disk/program.ts';
import { implement } from './action.ts';

export const rebootAction = implement(reboot, async (_input, { host }) => ({
  async leave() {
    // The boot image has no init system to ask.
    if (host.inBootImage) await runProgram('reboot', ['-f']);
  },
}));
