import { existsSync } from 'node:fs';
import { chmod, chown, mkdir, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { ActionContext } from '../../context.ts';
import { probe, type Volume } from '../volume.ts';
import { findRootOn, labelSystem, withInstalledSystem } from './installed-system.ts';
import { canMount, resolveInRoot } from './mount.ts';
import { extHasFile, type NewFile, writeToExt, writeToFat } from './unmounted.ts';

/** FAT has no owners or modes, so chown and chmod fail with EPERM. */
function ignoreEperm(error: NodeJS.ErrnoException): void {
  if (error.code !== 'EPERM') throw error;
}

export async function writeInRoot(root: string, file: NewFile): Promise<void> {
  const { path, content, mode, directoryMode, uid = 0, gid = 0 } = file;
  const target = await resolveInRoot(root, path);
  // A device node in the image would lead to one of this machine's devices.
  if ((await stat(target).catch(() => undefined))?.isFile() === false) throw new Error(`${path} is not a file`);
  try {
    const topmost = await mkdir(dirname(target), { recursive: true, mode: 0o755 });
    if (topmost && directoryMode !== undefined) {
      for (let made = dirname(target); made.startsWith(topmost); made = dirname(made)) {
        await chown(made, uid, gid).catch(ignoreEperm);
        await chmod(made, directoryMode).catch(ignoreEperm);
      }
    }
    await writeFile(target, content, { mode });
    // In this order, because chown clears the set-id bits.
    await chown(target, uid, gid).catch(ignoreEperm);
    await chmod(target, mode).catch(ignoreEperm);
  } catch (error) {
    throw new Error(`cannot write ${path}: ${(error as Error).message.replaceAll(root, '')}`, { cause: error });
  }
}

/** Writes files of one directory into the filesystem on `volume`. */
export async function writeFiles(volume: Volume, files: NewFile[], context: ActionContext): Promise<void> {
  const { type } = await probe(volume, context.signal);
  if (!type) throw new Error(`${volume.name} has no filesystem. Format it first`);
  if (!/^(ext[234]|xfs|btrfs|vfat)$/.test(type))
    throw new Error(`${volume.name} holds ${type}, to which Ingot cannot write files`);
  const unmounted = type === 'vfat' ? writeToFat : type.startsWith('ext') && writeToExt;
  context.willWrite();
  if (unmounted && !(await canMount(volume, type))) {
    for (const file of files) await unmounted(volume, file, context.signal);
    // With no mount there is no setfiles, so an SELinux system must label itself.
    if (type !== 'vfat' && (await extHasFile(volume, '/etc/selinux/config', context.signal)))
      await writeToExt(volume, { path: '/.autorelabel', content: '', mode: 0o644 }, context.signal);
    return;
  }
  const since = Date.now();
  const isRoot = await withInstalledSystem({ root: volume, toward: files[0]?.path }, context, async (tree) => {
    const hasSystem = existsSync(await tree.resolve('/etc'));
    for (const file of files) await writeInRoot(tree.root, file);
    return hasSystem;
  });
  if (isRoot || type === 'vfat' || !volume.disk) return;
  // It may be the /boot or the /var of a system on the same disk.
  const root = await findRootOn(volume.disk, context.signal).catch(() => undefined);
  if (root && root.name !== volume.name) await labelSystem(root, since, context);
}
