import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants as fileConstants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { feed } from '../../../src/imaging/streams/child-process.ts';
import { withScratchDirectory } from './scratch.ts';

export interface ProgramOptions {
  /** Left out only for clean-up, which must also run after a cancel. */
  signal?: AbortSignal;
  input?: string | AsyncIterable<Buffer>;
  /** Added to a minimal environment. The agent's own is not passed on, because it may hold its credential. */
  env?: Record<string, string>;
  /** Takes stdout and stderr as they come, in place of collecting stdout. */
  onOutput?(data: Buffer): void;
}

export interface ProgramResult {
  exitCode: number;
  stdout: string;
  /** The end of stderr; with `onOutput`, the end of both streams. */
  stderr: string;
}

/** A failure that has a program's exit code. */
export class ExitError extends Error {
  constructor(
    message: string,
    readonly exitCode: number,
  ) {
    super(message);
  }
}

export const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const MAX_STDERR_LENGTH = 2000;
const DRAIN_MS = 2000;

export function assertRoot(purpose: string): void {
  if (process.getuid?.() !== 0) throw new Error(`${purpose} needs root. Run the agent as root`);
}

/**
 * One real pipe for stdout and stderr. Node would give the child two sockets, which `> /dev/stderr` cannot open and
 * which would not keep lines in order.
 */
function openPipe(): Promise<{ reader: Socket; writer: number }> {
  return withScratchDirectory(async (directory) => {
    const path = `${directory}/pipe`;
    await runProgram('mkfifo', ['-m', '666', path]);
    const fd = openSync(path, fileConstants.O_RDONLY | fileConstants.O_NONBLOCK);
    return { reader: new Socket({ fd, writable: false }), writer: openSync(path, 'w') };
  });
}

/** Runs a program in its own process group, which is killed when the program exits. No exit code is an error. */
export async function tryProgram(
  command: string,
  args: string[],
  { signal, input, env, onOutput }: ProgramOptions = {},
): Promise<ProgramResult> {
  signal?.throwIfAborted();
  const pipe = onOutput && (await openPipe());
  const PATH = [process.env.PATH, SYSTEM_PATH].filter(Boolean).join(':');
  const stdio: StdioOptions = [input ? 'pipe' : 'ignore', pipe?.writer ?? 'pipe', pipe?.writer ?? 'pipe'];
  let child: ChildProcess;
  try {
    child = spawn(command, args, { stdio, detached: true, env: { PATH, LC_ALL: 'C.UTF-8', ...env } });
  } finally {
    if (pipe) closeSync(pipe.writer);
  }
  const stop = (): void => killGroup(child);
  signal?.addEventListener('abort', stop);
  if (signal?.aborted) stop();

  const stdout: Buffer[] = [];
  let stderr = '';
  child.stdout?.on('data', (data: Buffer) => stdout.push(data));
  (pipe?.reader ?? child.stderr)?.on('data', (data: Buffer) => {
    stderr = (stderr + data.toString()).slice(-MAX_STDERR_LENGTH);
    onOutput?.(data);
  });
  let inputError: unknown;
  if (input && child.stdin) {
    feed(child.stdin, typeof input === 'string' ? [Buffer.from(input)] : input).catch((error) => {
      inputError = error;
      stop();
    });
  }

  try {
    const [code, killedBy] = (await once(child.once('exit', stop), 'close')) as [number | null, NodeJS.Signals];
    if (pipe) await drain(pipe.reader);
    signal?.throwIfAborted();
    if (inputError) throw inputError;
    const exitCode = code ?? 128 + constants.signals[killedBy];
    return { exitCode, stdout: Buffer.concat(stdout).toString(), stderr: stderr.trim() };
  } catch (error) {
    const isMissing = child.pid === undefined && (error as NodeJS.ErrnoException).code === 'ENOENT';
    throw isMissing ? new Error(`the program ${command} is not installed`) : error;
  } finally {
    pipe?.reader.destroy();
    signal?.removeEventListener('abort', stop);
  }
}

function killGroup({ pid }: ChildProcess): void {
  try {
    if (pid) process.kill(-pid, 'SIGKILL');
  } catch {
    // The group is gone already.
  }
}

/** Waits for the end of the output, but not for a daemon that left the group and holds the pipe open. */
async function drain(reader: Socket): Promise<void> {
  if (!reader.closed) await once(reader, 'close', { signal: AbortSignal.timeout(DRAIN_MS) }).catch(() => nextTurn());
}

/** Like `tryProgram`, but returns stdout, and throws with the end of stderr unless the program exits with 0. */
export async function runProgram(command: string, args: string[], options: ProgramOptions = {}): Promise<string> {
  const { exitCode, stdout, stderr } = await tryProgram(command, args, options);
  if (exitCode === 0) return stdout;
  const problem = stderr.split('\n').filter(Boolean).slice(-4).join('; ');
  throw new ExitError(`${command} exited with code ${exitCode}${problem && `: ${problem}`}`, exitCode);
}
