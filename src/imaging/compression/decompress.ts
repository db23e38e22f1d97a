import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { delimiter, join } from 'node:path';
import { MiB } from '../../contract/protocol/scalars.ts';
import { type Compression, compressionOf, peek } from '../format.ts';
import { loadLibzstd } from '../native/libzstd.ts';
import { type Buffers, feed, outputSocket } from '../streams/child-process.ts';
import { windowSize } from './zstd.ts';
import { zstdStream } from './zstd-stream.ts';

/** A larger zstd window is left to a child process: if memory runs out, that is killed, and we can say why. */
const MAX_WINDOW_BYTES = 32 * MiB;

/** For each format, the fastest program first. */
const PROGRAMS: Record<Compression, [string, ...string[]][]> = {
  gzip: [['igzip'], ['gzip']],
  xz: [['xz', '-T1']],
  zstd: [['zstd', '--long=31']],
  bzip2: [['lbzip2', `-n${Math.min(2, availableParallelism())}`], ['bzip2']],
};

function programFor(compression: Compression): [string, ...string[]] {
  const directories = (process.env.PATH ?? '').split(delimiter);
  const found = PROGRAMS[compression].find(([name]) => directories.some((path) => existsSync(join(path, name))));
  if (!found) throw new Error(`The file is compressed with ${compression}, which is not installed. Install it`);
  return found;
}

async function* inChildProcess(compression: Compression, input: Buffers, signal: AbortSignal): AsyncGenerator<Buffer> {
  const [program, ...options] = programFor(compression);
  const { childEnd, output, close } = await outputSocket();
  const child = spawn(program, ['-d', '-c', ...options], { stdio: ['pipe', childEnd, 'pipe'], signal });
  childEnd.destroy();
  // The caller may stop reading without ending this generator.
  signal.addEventListener('abort', close);
  let stderr = '';
  child.stderr.on('data', (data) => (stderr = (stderr + data).slice(-500)));
  child.on('error', (error) => (stderr ||= error.message));
  const exit = new Promise((resolve) => child.on('close', (code, killer) => resolve(killer ?? code)));
  let inputError: unknown;
  const feeding = feed(child.stdin, input).catch((error) => {
    inputError = error;
    child.kill('SIGKILL');
  });
  try {
    yield* output;
    const status = await exit;
    signal.throwIfAborted();
    if (status === 0) await feeding;
    if (inputError) throw inputError;
    if (status === 'SIGKILL') throw new Error(`${program} was killed, most likely because memory ran out`);
    if (status !== 0) {
      const detail = stderr.trim().replace(/\s+/g, ' ') || `${program} ended with ${status}`;
      throw new Error(`The ${compression} data is truncated or corrupt (${detail})`);
    }
  } finally {
    signal.removeEventListener('abort', close);
    child.kill('SIGKILL');
    close();
    await exit;
  }
}

/** Each buffer is overwritten once the next has been asked for. */
export async function* decompress(
  compression: Compression,
  input: Buffers,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  const zstd = compression === 'zstd' && (await loadLibzstd());
  yield* zstd ? zstdStream(zstd, input, signal) : inChildProcess(compression, input, signal);
}

/** A file's content, decompressed if its first bytes say so. Buffers are reused as in `decompress`. */
export async function* unpacked(file: AsyncIterable<Buffer>, signal: AbortSignal): AsyncGenerator<Buffer> {
  const { head, all } = await peek(file);
  const compression = compressionOf(head);
  if (!compression) yield* all;
  else if (windowSize(head) > MAX_WINDOW_BYTES) yield* inChildProcess(compression, all, signal);
  else yield* decompress(compression, all, signal);
}
