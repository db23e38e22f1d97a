import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import type { Writable } from 'node:stream';
import { ExitError } from '../actions/action.ts';

export interface ProgramOptions {
  /** Left out only for clean-up, which must also run after a cancel. */
  signal?: AbortSignal;
  input?: string | AsyncIterable<Uint8Array>;
  /** Added to a bare environment: the agent's own holds its credential. */
  env?: Record<string, string>;
  cwd?: string;
  /** Takes stdout and stderr as they come, in place of collecting stdout. */
  onOutput?(data: Buffer): void;
}

export interface ProgramResult {
  exitCode: number;
  stdout: string;
  /** The end of it. */
  stderr: string;
}

export const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const STDERR_KEPT = 2000;
const DRAIN_MS = 2000;

/** One buffer at a time, since a source may reuse it. A program that stops reading explains itself by its exit code. */
async function feed(stdin: Writable, input: string | AsyncIterable<Uint8Array>): Promise<void> {
  stdin.on('error', () => undefined);
  for await (const data of typeof input === 'string' ? [input] : input) {
    if (await new Promise((resolve) => stdin.write(data, resolve))) return;
  }
  stdin.end();
}

/** Runs a program in a process group of its own, which does not outlive it. Any exit code is a result. */
export async function tryProgram(
  command: string,
  args: string[],
  { signal, input = '', env, cwd, onOutput }: ProgramOptions = {},
): Promise<ProgramResult> {
  signal?.throwIfAborted();
  const PATH = [process.env.PATH, SYSTEM_PATH].filter(Boolean).join(':');
  const child = spawn(command, args, { cwd, detached: true, env: { PATH, LC_ALL: 'C.UTF-8', ...env } });
  const killGroup = (): void => {
    try {
      if (child.pid) process.kill(-child.pid, 'SIGKILL');
    } catch {
      // The group is gone already.
    }
  };
  const stdout: Buffer[] = [];
  let stderr = '';
  child.stdout.on('data', onOutput ?? ((data: Buffer) => stdout.push(data)));
  child.stderr.on('data', (data: Buffer) => {
    stderr = (stderr + data.toString()).slice(-STDERR_KEPT);
    onOutput?.(data);
  });

  let inputError: unknown;
  feed(child.stdin, input).catch((error) => {
    inputError = error;
    killGroup();
  });

  let drain: NodeJS.Timeout | undefined;
  child.once('exit', () => {
    killGroup();
    // A daemon that left the group would hold the pipes open for ever.
    drain = setTimeout(() => {
      child.stdout.destroy();
      child.stderr.destroy();
    }, DRAIN_MS);
  });
  signal?.addEventListener('abort', killGroup);
  try {
    const exitCode = await new Promise<number>((resolve, reject) => {
      child.once('error', (error: NodeJS.ErrnoException) =>
        reject(error.code === 'ENOENT' ? new Error(`the program ${command} is not installed`) : error),
      );
      child.once('close', (code, killedBy) => resolve(code ?? 128 + (killedBy ? constants.signals[killedBy] : 0)));
    });
    signal?.throwIfAborted();
    if (inputError) throw inputError;
    return { exitCode, stdout: Buffer.concat(stdout).toString(), stderr: stderr.trim() };
  } finally {
    clearTimeout(drain);
    signal?.removeEventListener('abort', killGroup);
  }
}

/** Like `tryProgram`, but returns stdout and throws the program's complaint unless it exits with 0. */
export async function runProgram(command: string, args: string[], options: ProgramOptions = {}): Promise<string> {
  const { exitCode, stdout, stderr } = await tryProgram(command, args, options);
  if (exitCode === 0) return stdout;
  const complaint = stderr.split('\n').filter(Boolean).slice(-4).join('; ');
  throw new ExitError(`${command} exited with code ${exitCode}${complaint && `: ${complaint}`}`, exitCode);
}
