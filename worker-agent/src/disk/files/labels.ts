import { existsSync, type Stats } from 'node:fs';
import { lstat, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runProgram } from '../../system/program.ts';
import { resolveInRoot } from './in-root.ts';

// The agent's kernel has no SELinux policy, so a file that is made under it has no label. The installed system's confined
// services could not read it.

/** The kernel dates files by a coarser clock than Date's. */
const CLOCK_SLACK_MS = 1000;

/** The file in which the system under `root` says which label each path gets. Undefined if it has no SELinux policy. */
export async function labelRulesOf(root: string): Promise<string | undefined> {
  const config = await readFile(await resolveInRoot(root, '/etc/selinux/config'), 'utf8').catch(() => '');
  const policy = /^\s*SELINUXTYPE\s*=\s*([\w.-]+)/m.exec(config)?.[1];
  const rules = policy && (await resolveInRoot(root, `/etc/selinux/${policy}/contexts/files/file_contexts`));
  return rules && existsSync(rules) ? rules : undefined;
}

interface Changes {
  rules: string;
  since: number;
  /** Where the filesystems to search are mounted. */
  tops: string[];
  mountPoints: string[];
}

/** What was made since then. A directory stands for all that is in it. Older files keep their labels, as on a data disk. */
export async function needingLabels({ rules, since, tops, mountPoints }: Changes): Promise<Buffer[]> {
  // If this machine's clock is behind, the image's own files seem to come from the future.
  const isRecent = (time: number): boolean => time >= since - CLOCK_SLACK_MS && time <= Date.now() + CLOCK_SLACK_MS;
  // An older filesystem keeps no birth time.
  const isNew = ({ birthtimeMs, ctimeMs }: Stats): boolean => isRecent(birthtimeMs || ctimeMs);
  // In bytes, because a file's name need not be UTF-8.
  const search = async (directory: Buffer, { ctimeMs }: Stats): Promise<Buffer[]> => {
    const found: Buffer[][] = [];
    for (const entry of await readdir(directory, { withFileTypes: true, encoding: 'buffer' })) {
      const path = Buffer.concat([directory, Buffer.from('/'), Buffer.from(entry.name)]);
      if ((!entry.isDirectory() && !isRecent(ctimeMs)) || mountPoints.includes(path.toString())) continue;
      const stats = await lstat(path);
      if (isNew(stats)) found.push([path]);
      else if (stats.isDirectory()) found.push(await search(path, stats));
    }
    return found.flat();
  };
  const isJustFormatted = async (top: string): Promise<boolean> => {
    const paths = (await readdir(top)).filter((name) => name !== 'lost+found').map((name) => join(top, name));
    for (const path of paths)
      if (!mountPoints.includes(path) && !(await lstat(path).then(isNew, () => false))) return false;
    return true;
  };
  // Nothing could be labelled before the policy came.
  const isPolicyNew = isNew(await lstat(join(rules, '../../..')));
  const found: Buffer[][] = [];
  for (const top of tops) {
    const isWhole = isPolicyNew || (await isJustFormatted(top));
    found.push(isWhole ? [Buffer.from(top)] : await search(Buffer.from(top), await lstat(top)));
  }
  return found.flat();
}

async function* separated(paths: Buffer[]): AsyncIterable<Buffer> {
  yield Buffer.concat(paths.flatMap((path) => [path, Buffer.of(0)]));
}

/**
 * Labels these paths and all below them on the same filesystem. If that fails, the system is told to label everything
 * at its first boot, which costs a restart, and the reason is returned.
 */
export async function label(
  root: string,
  rules: string,
  paths: Buffer[],
  signal: AbortSignal,
): Promise<string | undefined> {
  if (paths.length === 0) return undefined;
  try {
    await runProgram('setfiles', ['-m', '-r', root, '-0', '-f', '-', rules], { input: separated(paths), signal });
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    await writeFile(await resolveInRoot(root, '/.autorelabel'), '', { flag: 'a' });
    return (error as Error).message.replaceAll(root, '');
  }
}
