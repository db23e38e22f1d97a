import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rmdir } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { assertRoot, runProgram, tryProgram } from '../../system/program.ts';
import { attribute } from '../../system/sysfs.ts';
import { probe, type Volume } from '../volume.ts';
import { resolveInRoot } from './in-root.ts';
import { label, labelRulesOf, needingLabels } from './labels.ts';

export { resolveInRoot };

/** Whether the kernel will mount it. The boot image loads a filesystem's module when it is first asked for. */
export async function canMount(volume: Volume, type: string): Promise<boolean> {
  if (volume.isDevice) return true;
  return process.getuid?.() === 0 && (await attribute('/proc/filesystems')).split(/\s+/).includes(type);
}

interface Mount {
  target: string;
  /** A volume is `labelled` if it is writable and can hold SELinux labels. */
  kind: 'labelled' | 'unlabelled' | 'virtual';
}

/** Filesystems mounted under one temporary directory. */
export class MountTree {
  /** Files that were made from this time on get SELinux labels. */
  since = Date.now();
  private readonly mounts: Mount[] = [];
  private readonly madeMountPoints: string[] = [];

  constructor(
    readonly root: string,
    private readonly signal: AbortSignal,
  ) {}

  resolve(path: string): Promise<string> {
    return resolveInRoot(this.root, path);
  }

  async mountVolume(volume: Volume, path: string, options: string[] = []): Promise<void> {
    const { type } = await probe(volume, this.signal);
    if (!type) throw new Error(`${volume.name} has no filesystem. Format it first`);
    // mount's own loop device goes away with the mount, even if the agent is killed.
    const loop = volume.isDevice ? [] : ['loop', `offset=${volume.offset}`, `sizelimit=${volume.size}`];
    const kind = /^(ext[234]|xfs|btrfs)$/.test(type) && !options.includes('ro') ? 'labelled' : 'unlabelled';
    await this.mount(['-t', type, '-o', ['rw', ...loop, ...options].join(), volume.path], path, kind);
  }

  /** `args` are those of mount(8), without the target. */
  async mount(args: string[], path: string, kind: Mount['kind'] = 'virtual'): Promise<void> {
    const target = await this.resolve(path);
    // What exists already may be a file, for a bind mount.
    const made = await mkdir(target, { recursive: true }).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    });
    if (made) this.madeMountPoints.push(made);
    this.signal.throwIfAborted();
    // No signal, or a mount might succeed without being recorded. Private, so that later mounts under a bind mount do
    // not propagate to its source.
    await runProgram('mount', ['--make-private', ...args, target]);
    this.mounts.push({ target, kind });
  }

  /** Gives new files the labels that the system's own SELinux policy has for them, if it has one. Then unmounts. */
  async close(log?: (line: string) => void): Promise<void> {
    const unmount = async (kept: number): Promise<void> => {
      const problem = await this.unmountAll(kept);
      if (problem) throw new Error(problem);
    };
    const rules = this.mounts[0]?.kind === 'labelled' && (await labelRulesOf(this.root));
    if (rules) {
      const firstVirtual = this.mounts.findIndex(({ kind }) => kind === 'virtual');
      if (firstVirtual > 0) await unmount(firstVirtual);
      const mountPoints = this.mounts.map(({ target }) => target);
      const tops = this.mounts.filter(({ kind }) => kind === 'labelled').map(({ target }) => target);
      const files = await needingLabels({ rules, since: this.since, tops, mountPoints });
      let problem = await label(this.root, rules, files, this.signal);
      // The directories that the other volumes have covered.
      const covered = this.mounts.length > 1 ? this.madeMountPoints : [];
      await unmount(1);
      const uncovered = covered.filter((path) => existsSync(path)).map((path) => Buffer.from(path));
      problem ??= await label(this.root, rules, uncovered, this.signal);
      if (problem) log?.(`cannot set SELinux labels (${problem}). The system will label itself and restart once`);
    }
    await unmount(0);
  }

  /** Returns the first error message. A filesystem that is busy is detached lazily. */
  async unmountAll(kept = 0): Promise<string | undefined> {
    let problem: string | undefined;
    for (const { target } of this.mounts.splice(kept).reverse()) {
      const { exitCode, stderr } = await tryProgram('umount', [target]);
      if (exitCode === 0) continue;
      problem ??= stderr;
      await tryProgram('umount', ['--lazy', target]);
    }
    return problem;
  }
}

export async function withMountTree<T>(
  signal: AbortSignal,
  use: (tree: MountTree) => Promise<T>,
  log?: (line: string) => void,
): Promise<T> {
  assertRoot('mounting a filesystem');
  const tree = new MountTree(await mkdtemp(join(tmpdir(), 'ingot-mount-')), signal);
  try {
    const result = await use(tree);
    await tree.close(log);
    return result;
  } finally {
    await tree.unmountAll();
    // Never recursive: a mount that stayed would lose its files.
    await rmdir(tree.root).catch(() => undefined);
  }
}
