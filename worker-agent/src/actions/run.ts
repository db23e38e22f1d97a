import { writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import type { InputOf } from '../../../src/contract/protocol/actions/definition.ts';
import { run } from '../../../src/contract/protocol/actions/run.ts';
import type { ActionContext, ActionResult } from '../context.ts';
import { tryInChroot, withChroot } from '../disk/files/chroot.ts';
import { findRoot } from '../disk/files/installed-system.ts';
import { withMountTree } from '../disk/files/mount.ts';
import { actionVariables, readOutputs } from '../script-variables.ts';
import { ExitError, type ProgramOptions, type ProgramResult, tryProgram } from '../system/program.ts';
import { withScratchDirectory } from '../system/scratch.ts';
import { implement } from './action.ts';

interface Place {
  /** A directory for the script and its outputs, as the agent sees it and as the script does. */
  outside: string;
  inside: string;
  start(command: string[], options: ProgramOptions): Promise<ProgramResult>;
}

async function runScript(
  { script, env }: InputOf<typeof run>,
  place: Place,
  context: ActionContext,
): Promise<ActionResult> {
  await writeFile(`${place.outside}/ingot-script`, script, { mode: 0o600 });
  await writeFile(`${place.outside}/ingot-output`, '');
  // The #! line is parsed here and not by the kernel, because the directory may be mounted noexec.
  const [, interpreter, argument] = /^#![ \t]*(\S+)[ \t]*(.*?)\s*$/m.exec(script.split('\n', 1).join()) ?? [];
  const shell = interpreter ? [interpreter, ...(argument ? [argument] : [])] : ['/bin/sh', '-e'];
  const ours = await actionVariables(context, `${place.inside}/ingot-output`, 'path');
  context.willWrite();
  const { exitCode } = await place.start([...shell, `${place.inside}/ingot-script`], {
    signal: context.signal,
    env: { ...ours, ...env },
    onOutput: context.write,
  });
  if (exitCode !== 0) throw new ExitError(`the script exited with code ${exitCode}`, exitCode);
  return { outputs: await readOutputs(`${place.outside}/ingot-output`) };
}

export const runAction = implement(run, async (input, context) => {
  if (input.chroot) {
    const root = await findRoot(input.root, context);
    context.willWrite();
    return withChroot(root, context, async (tree) => {
      const start: Place['start'] = (command, options) => tryInChroot(tree, command, options);
      return runScript(input, { outside: await tree.resolve('/run'), inside: '/run', start }, context);
    });
  }
  // The scratch directory is not the working directory: a script might mount a disk there.
  const runAfter = (prefix: string[]): Promise<ActionResult> =>
    withScratchDirectory((directory) => {
      const start: Place['start'] = (command, options) => {
        const [program = '', ...args] = [...prefix, ...command];
        return tryProgram(program, args, { ...options, env: { HOME: homedir(), ...options.env } });
      };
      return runScript(input, { outside: directory, inside: directory, start }, context);
    });
  const { mountAt } = input;
  if (!mountAt) return runAfter([]);
  const root = await findRoot(input.root, context);
  return withMountTree(
    context.signal,
    async (tree) => {
      context.willWrite();
      await tree.mountVolume(root, '/');
      const bind = 'mkdir -p "$1" && mount --bind "$0" "$1" && shift && exec "$@"';
      return runAfter(['unshare', '--mount', '/bin/sh', '-c', bind, tree.root, mountAt]);
    },
    context.log,
  );
});
