import { mkdir, mkdtemp, readlink, rmdir } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { assertRoot, runProgram, tryProgram } from '../../system/program.ts';
import { attribute } from '../../system/sysfs.ts';
import { probe, type Volume } from '../volume.ts';

const MAX_LINKS = 40;

/** Where `path` leads for a process whose root is `root`: neither `..` nor a symbolic link can leave it. */
export async function resolveInRoot(root: string, path: string): Promise<string> {
  const pending = path.split('/');
  let current = '/';
  let links = 0;
  for (let part = pending.shift(); part !== undefined; part = pending.shift()) {
    const next = join(current, part);
    const target = await readlink(join(root, next)).catch(() => undefined);
    if (target === undefined) current = next;
    else if (++links > MAX_LINKS) throw new Error(`${path} is a loop of symbolic links`);
    else {
      current = target.startsWith('/') ? '/' : dirname(next);
      pending.unshift(...target.split('/'));
    }
  }
  return join(root, current).replace(/\/$/, '');
}

/** Whether the kernel will mount it. The boot image loads a filesystem's module when it is first asked for. */
export async function canMount(volume: Volume, type: string): Promise<boolean> {
  if (volume.isDevice) return true;
  return process.getuid?.() === 0 && (await attribute('/proc/filesystems')).split(/\s+/).includes(type);
}

/** Filesystems mounted under one temporary directory. */
export class MountTree {
  private readonly targets: string[] = [];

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
    await this.mount(['-t', type, '-o', ['rw', ...loop, ...options].join(), volume.path], path);
  }

  /** `args` are those of mount(8), without the target. */
  async mount(args: string[], path: string): Promise<void> {
    const target = await this.resolve(path);
    // What exists already may be a file, for a bind mount.
    await mkdir(target, { recursive: true }).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    });
    this.signal.throwIfAborted();
    // No signal, or a mount might succeed without being recorded. Private, so that later mounts under a bind mount do
    // not propagate to its source.
    await runProgram('mount', ['--make-private', ...args, target]);
    this.targets.push(target);
  }

  /** Returns the first error message. A filesystem that is busy is detached lazily. */
  async unmountAll(): Promise<string | undefined> {
    let problem: string | undefined;
    for (const target of this.targets.splice(0).reverse()) {
      const { exitCode, stderr } = await tryProgram('umount', [target]);
      if (exitCode === 0) continue;
      problem ??= stderr;
      await tryProgram('umount', ['--lazy', target]);
    }
    return problem;
  }
}

export async function withMountTree<T>(signal: AbortSignal, use: (tree: MountTree) => Promise<T>): Promise<T> {
  assertRoot('mounting a filesystem');
  const tree = new MountTree(await mkdtemp(join(tmpdir(), 'ingot-mount-')), signal);
  try {
    const result = await use(tree);
    const problem = await tree.unmountAll();
    if (problem) throw new Error(problem);
    return result;
  } finally {
    await tree.unmountAll();
    // Never recursive: a mount that stayed would lose its files.
    await rmdir(tree.root).catch(() => undefined);
  }
}
