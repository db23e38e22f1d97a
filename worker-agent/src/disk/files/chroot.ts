import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { ActionContext } from '../../context.ts';
import { type ProgramOptions, type ProgramResult, SYSTEM_PATH, tryProgram } from '../../system/program.ts';
import { deviceVolume, probe, type Volume } from '../volume.ts';
import { withInstalledSystem } from './installed-system.ts';
import type { MountTree } from './mount.ts';

/** udev would make /dev/disk/by-uuid. Without it, grub-mkconfig writes the current device name into root=. */
async function linkByUuid(tree: MountTree, signal: AbortSignal): Promise<void> {
  // A link from before a device was formatted again would make dracut wait at each boot for a UUID that is gone.
  await rm('/dev/disk/by-uuid', { recursive: true, force: true });
  await mkdir('/dev/disk/by-uuid', { recursive: true });
  for (const line of (await readFile('/proc/mounts', 'utf8')).split('\n')) {
    const [source = '', target = ''] = line.split(' ');
    const volume = target.startsWith(tree.root) && source.startsWith('/dev/') && (await deviceVolume(source));
    const uuid = volume && (await probe(volume, signal)).uuid;
    if (!uuid) continue;
    await rm(`/dev/disk/by-uuid/${uuid}`, { force: true });
    await symlink(source, `/dev/disk/by-uuid/${uuid}`);
  }
}

/** Gives the chroot the agent's name servers, without changing the installed system's own setting. */
async function shareResolver(tree: MountTree): Promise<void> {
  if (!existsSync('/etc/resolv.conf')) return;
  const target = await tree.resolve('/etc/resolv.conf');
  const copy = await tree.resolve('/run/ingot-resolv.conf');
  await writeFile(copy, await readFile('/etc/resolv.conf'));
  // systemd-resolved's link points into /run, which here is an empty tmpfs.
  if (target.startsWith(`${dirname(copy)}/`)) {
    await mkdir(dirname(target), { recursive: true });
    await writeFile(target, '');
  }
  if (existsSync(target)) await tree.mount(['--bind', copy], '/etc/resolv.conf');
}

/** Mounts the installed system with all that its programs expect. Its /run is a tmpfs that the caller may use. */
export function withChroot<T>(root: Volume, context: ActionContext, use: (tree: MountTree) => Promise<T>): Promise<T> {
  return withInstalledSystem({ root }, context, async (tree) => {
    if (!existsSync(await tree.resolve('/bin/sh'))) throw new Error(`${root.name} has no /bin/sh to run in a chroot`);
    await mkdir(await tree.resolve('/proc'), { recursive: true });
    await tree.mount(['-t', 'tmpfs', '-o', 'mode=755', 'tmpfs'], '/run');
    if (context.host.inBootImage) {
      await linkByUuid(tree, context.signal);
      for (const path of ['/dev', '/dev/pts', '/sys', '/sys/firmware/efi/efivars']) {
        if (existsSync(path)) await tree.mount(['--bind', path], path);
      }
    } else {
      // When the agent is a plain process, a script must not see the host's disks.
      await tree.mount(['-t', 'tmpfs', '-o', 'mode=755', 'tmpfs'], '/dev');
      await symlink('/proc/self/fd', await tree.resolve('/dev/fd'));
      for (const path of ['/dev/null', '/dev/zero', '/dev/random', '/dev/urandom']) {
        await writeFile(await tree.resolve(path), '');
        await tree.mount(['--bind', path], path);
      }
    }
    await shareResolver(tree);
    return use(tree);
  });
}

export async function hasProgram(tree: MountTree, name: string): Promise<boolean> {
  for (const directory of SYSTEM_PATH.split(':'))
    if (existsSync(await tree.resolve(`${directory}/${name}`))) return true;
  return false;
}

/** In a PID namespace of its own, so that no daemon that it starts keeps the filesystems busy. */
export function tryInChroot(tree: MountTree, command: string[], options: ProgramOptions): Promise<ProgramResult> {
  const namespaces = ['--pid', '--fork', '--kill-child', '--mount-proc', `--root=${tree.root}`, '--wd=/'];
  const env = { PATH: SYSTEM_PATH, HOME: '/root', ...options.env };
  return tryProgram('unshare', [...namespaces, '--', ...command], { ...options, env });
}
