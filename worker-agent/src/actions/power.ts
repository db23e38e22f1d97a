import { powerOff } from '../../../src/contract/protocol/actions/power-off.ts';
import { reboot } from '../../../src/contract/protocol/actions/reboot.ts';
import type { ActionContext, ActionResult } from '../context.ts';
import { defaultBootEntry } from '../disk/boot/default-entry.ts';
import { guardBootOrder } from '../disk/boot/entries.ts';
import { loadKernel, startKernel } from '../disk/boot/kexec.ts';
import { findRoot, withInstalledSystem } from '../disk/files/installed-system.ts';
import { runProgram } from '../system/program.ts';
import { implement } from './action.ts';

/** The program is forced, because the boot image has no init system to ask. */
async function leaveBy(
  program: string,
  context: ActionContext,
): Promise<Required<Pick<ActionResult, 'warnings' | 'leave'>>> {
  return {
    warnings: await guardBootOrder(context),
    async leave() {
      if (context.host.inBootImage) await runProgram(program, ['-f']);
    },
  };
}

/** Loads the kernel that the system disk would boot. Returns why that cannot be done. */
async function loadDefaultKernel(context: ActionContext): Promise<string | undefined> {
  try {
    const root = await findRoot(undefined, context);
    await withInstalledSystem({ root, toward: '/boot/', readOnly: true }, context, async (tree) =>
      loadKernel(await defaultBootEntry(tree.root), root, tree, context),
    );
    return undefined;
  } catch (error) {
    context.signal.throwIfAborted();
    return (error as Error).message;
  }
}

export const rebootAction = implement(reboot, async ({ kexec }, context) => {
  const restart = await leaveBy('reboot', context);
  if (!kexec) return restart;
  const obstacle = await loadDefaultKernel(context);
  if (!obstacle) return { ...restart, leave: () => startKernel(context).catch(restart.leave) };
  const warning = `kexec cannot be used, so the machine restarts through its firmware: ${obstacle}`;
  return { ...restart, warnings: [...restart.warnings, warning] };
});

export const powerOffAction = implement(powerOff, async (_input, context) => leaveBy('poweroff', context));
