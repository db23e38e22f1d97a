import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ActionContext } from '../context.ts';
import { ExitError, tryProgram } from '../system/program.ts';
import { attribute, entries } from '../system/sysfs.ts';

/**
 * A container leaves crun's process group, and in the host's PID namespace its children outlive it. They are found by
 * their root directory, which no other process has.
 */
async function endProcessesIn(rootfs: string): Promise<void> {
  const { dev, ino } = await stat(rootfs);
  for (let found = true; found; ) {
    found = false;
    for (const pid of (await entries('/proc')).filter((name) => /^\d+$/.test(name))) {
      const root = await stat(`/proc/${pid}/root`).catch(() => undefined);
      if (root?.dev !== dev || root.ino !== ino) continue;
      found = true;
      try {
        process.kill(Number(pid), 'SIGKILL');
      } catch {
        // It has just ended by itself.
      }
    }
    if (found) await sleep(10);
  }
}

/** Runs the container of `<bundle>/rootfs` to its end. It has no limits, so it needs no cgroup. */
export async function runBundle(bundle: string, context: ActionContext): Promise<void> {
  const settings = [`--root=${bundle}/state`, `--log=${bundle}/log`, '--cgroup-manager=disabled'];
  const { exitCode } = await tryProgram('crun', [...settings, 'run', `--bundle=${bundle}`, basename(bundle)], {
    signal: context.signal,
    onOutput: context.write,
  }).finally(() => endProcessesIn(`${bundle}/rootfs`));
  if (exitCode === 0) return;
  // The log holds only crun's own errors, each after a time stamp.
  const problem = (await attribute(`${bundle}/log`))
    .split('\n')
    .at(-1)
    ?.replace(/^\S+Z: /, '');
  throw new ExitError(
    `the container exited with code ${exitCode}${problem ? `. crun says: ${problem}` : ''}`,
    exitCode,
  );
}
