import { createHash, type Hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, rename, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { cacheDir } from '../../src/platform/system/directories.ts';
import { run } from './command.ts';

const MAX_UNUSED_MS = 30 * 24 * 3_600_000;

export interface CacheEntry {
  name: string;
  /** Files and directories whose contents decide the result. */
  inputs: string[];
  /** Other values that decide the result. They are hashed as JSON. */
  settings?: object;
  /** Builds again even if the inputs are the same. */
  refresh?: boolean;
}

function hashTree(hash: Hash, path: string): void {
  if (!statSync(path).isDirectory()) {
    hash.update(readFileSync(path)).update('\0');
    return;
  }
  for (const name of readdirSync(path).sort()) hashTree(hash.update(`${name}\0`), join(path, name));
}

/** A killed bootstrap can leave the host's /dev mounted in its tree, and Node's `rm` would delete the files there too. */
async function remove(path: string): Promise<void> {
  await run('rm', ['-rf', '--one-file-system', path]);
}

async function removeUnused(): Promise<void> {
  for (const name of await readdir(cacheDir())) {
    if (!/^[\w-]+-[0-9a-f]{16}(\.\w{6})?$/.test(name)) continue;
    const path = join(cacheDir(), name);
    const used = (await stat(path).catch(() => undefined))?.mtimeMs ?? Date.now();
    if (Date.now() - used > MAX_UNUSED_MS) await remove(path);
  }
}

/** Returns the directory that `build` filled for these inputs. An unfinished build is never visible there. */
export async function cached(
  { name, inputs, settings, refresh }: CacheEntry,
  build: (output: string, scratch: string) => Promise<void>,
): Promise<string> {
  const hash = createHash('sha256');
  for (const input of inputs) hashTree(hash, input);
  if (settings) hash.update(JSON.stringify(settings));
  const directory = join(cacheDir(), `${name}-${hash.digest('hex').slice(0, 16)}`);
  if (existsSync(directory) && !refresh) {
    await utimes(directory, new Date(), new Date());
    return directory;
  }

  await mkdir(cacheDir(), { recursive: true });
  await removeUnused();
  const scratch = await mkdtemp(`${directory}.`);
  try {
    // apt downloads as a user of its own.
    await chmod(scratch, 0o755);
    const output = join(scratch, 'output');
    await mkdir(output);
    await build(output, scratch);
    if (refresh) await remove(directory);
    await rename(output, directory).catch((error: unknown) => {
      // Another build of the same inputs finished first.
      if (!existsSync(directory)) throw error;
    });
    return directory;
  } finally {
    await remove(scratch);
  }
}
