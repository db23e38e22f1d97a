// Starting Node and loading a program costs far more than most runs of it do, so tests take turns in processes that
// have it loaded already. A run has its own arguments, environment, directory, output and exit code, and gets real
// signals. One that is killed, crashes or leaves something open takes its process with it.

import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { afterEachFile } from './per-file.ts';
import { type Launch, type Launched, launch, programEnvironment, watch } from './processes.ts';

const RUNNER = fileURLToPath(new URL('runner.mjs', import.meta.url));
// For each of vitest's workers. One takes about 100 MB.
const MAX_IDLE = 16;

interface Runner {
  process: ChildProcess;
  /** What it was started for. A run cannot change any of that. */
  purpose: string;
  isInNamespace: boolean;
  /** The databases that it has served. */
  databases: Set<string>;
}

const idleRunners = new Set<Runner>();
let isEnabled = false;

/** Benchmarks and VM tests do not call this, so they get new processes. */
export function enableRunners() {
  isEnabled = true;
}

afterEachFile(() => {
  for (const runner of idleRunners) if (runner.isInNamespace) end(runner);
});

function end(runner: Runner) {
  idleRunners.delete(runner);
  runner.process.kill('SIGKILL');
}

function keep(runner: Runner) {
  const [longestIdle] = idleRunners.add(runner);
  if (idleRunners.size > MAX_IDLE) end(longestIdle);
}

function take(script: string, env: Record<string, string>, prefix: string[], database?: string): Runner {
  const readAtStart = Object.entries(env).filter(([name]) => name.startsWith('NODE_'));
  const purpose = JSON.stringify([script, prefix, readAtStart, database !== undefined]);
  const idle = [...idleRunners].findLast((each) => each.purpose === purpose && !each.databases.has(database));
  if (idleRunners.delete(idle)) return idle;
  const [program, ...args] = [...prefix, process.execPath, RUNNER];
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe', 'ipc'] });
  const runner = { process: child, purpose, isInNamespace: prefix.length > 0, databases: new Set<string>() };
  // Sending fails only if it has died, which 'close' reports.
  child.on('error', () => {}).once('exit', () => idleRunners.delete(runner));
  return runner;
}

/**
 * Like `launch`, in a reused process. A server names its `database`, and gets a process that has never served it, so
 * that nothing in memory survives a restart or is shared between replicas.
 */
export function launchWarm(script: string, args: string[], options: Launch = {}, database?: string): Launched {
  if (!isEnabled) return launch(script, args, options);
  const { input = '', cwd = process.cwd(), prefix = [] } = options;
  const env = programEnvironment(options.env);
  const runner = take(script, env, prefix, database);
  if (database) runner.databases.add(database);
  const { process: child } = runner;
  const endMark = `\0${randomUUID()}\0`;
  let isOver = false;
  const ended = new Promise<number | null>((resolve) => {
    const finish = (code: number | null) => {
      isOver = true;
      child.off('close', finish).off('message', reuse);
      for (const stream of [child.stdout, child.stderr]) stream.removeAllListeners('data');
      resolve(code);
    };
    const reuse = (code: number) => {
      if (isSignalledLate) end(runner);
      else keep(runner);
      finish(code);
    };
    child.on('close', finish).on('message', reuse);
  });

  let openStreams = 2;
  let isSignalledLate = false;
  const kill = (signal?: NodeJS.Signals) => {
    isSignalledLate ||= openStreams === 0;
    return !isOver && child.kill(signal);
  };
  const launched = watch({ pid: child.pid, kill, stdout: child.stdout, stderr: child.stderr }, ended);
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].on('data', (text: string) => {
      if (!text.endsWith('\0') || !launched.printed[name].endsWith(endMark)) return;
      launched.printed[name] = launched.printed[name].slice(0, -endMark.length);
      // The answer also shows that no signal sent so far has killed it.
      if (--openStreams === 0) child.send('exit code?');
    });
  }
  child.send({ script, args, env, cwd, input: Buffer.from(input).toString('base64'), endMark });
  return launched;
}
