import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { VolumeSelector } from '../../../../src/contract/protocol/actions/volume.ts';
import { ROOT_SUBVOLUMES } from '../../../../src/imaging/inspect/inspect.ts';
import type { ActionContext } from '../../context.ts';
import { tryProgram } from '../../system/program.ts';
import type { LocalDisk } from '../disks.ts';
import { hasEncryptedVolume } from '../luks/layers.ts';
import { deviceVolume, findVolume, probe, type Volume, volumesOn } from '../volume.ts';
import { type FstabEntry, inMountOrder, parseFstab } from './fstab.ts';
import { labelRulesOf } from './labels.ts';
import { canMount, type MountTree, withMountTree } from './mount.ts';
import { extHasDirectory } from './unmounted.ts';

const LINUX_FILESYSTEM = /^(ext[234]|xfs|btrfs)$/;
const HOLDS_VOLUMES = /^(LVM2_member|linux_raid_member|crypto_LUKS)$/;

function rootSubvolume({ root }: MountTree): string | undefined {
  return existsSync(`${root}/etc`) ? undefined : ROOT_SUBVOLUMES.find((name) => existsSync(`${root}/${name}/etc`));
}

async function holdsSystem(volume: Volume, type: string, signal: AbortSignal): Promise<boolean> {
  if (type.startsWith('ext') && !(await canMount(volume, type))) return extHasDirectory(volume, '/etc', signal);
  return withMountTree(signal, async (tree) => {
    await tree.mountVolume(volume, '/', ['ro']);
    return existsSync(`${tree.root}/etc`) || rootSubvolume(tree) !== undefined;
  });
}

/** The disk's only Linux filesystem, or else the only one with an /etc. */
export async function findRootOn(disk: LocalDisk, signal: AbortSignal): Promise<Volume> {
  const candidates: { volume: Volume; type: string }[] = [];
  let mayHideRoot = false;
  for (const volume of await volumesOn(disk, signal)) {
    const { type = '' } = await probe(volume, signal);
    if (LINUX_FILESYSTEM.test(type)) candidates.push({ volume, type });
    mayHideRoot ||= HOLDS_VOLUMES.test(type);
  }
  const roots: Volume[] = [];
  // Beside a root in LVM, RAID or LUKS, the only one is /boot.
  for (const { volume, type } of candidates) {
    if ((candidates.length === 1 && !mayHideRoot) || (await holdsSystem(volume, type, signal))) roots.push(volume);
  }
  if (roots[0] && roots.length === 1) return roots[0];
  if (mayHideRoot && roots.length === 0 && (await hasEncryptedVolume(disk, signal))) {
    throw new Error(
      `${disk.device} has an encrypted volume, and no plain root filesystem. Name the root, such as /dev/mapper/root`,
    );
  }
  if (mayHideRoot && roots.length === 0 && candidates.length > 0)
    throw new Error(
      `${disk.device} has no root filesystem on a plain partition. Name the volume, such as /dev/system/root`,
    );
  if (candidates.length === 0) {
    throw new Error(`${disk.device} has no ext4, XFS or btrfs filesystem. Write an image first, or name the volume`);
  }
  const names = candidates.map(({ volume }) => volume.name).join(', ');
  throw new Error(`cannot tell which of ${names} is the root filesystem. Name the partition`);
}

/** The volume that `selector` names. If that is a whole disk, or nothing, the root filesystem on it. */
export async function findRoot(selector: VolumeSelector | undefined, context: ActionContext): Promise<Volume> {
  const volume = await findVolume(selector ?? {}, context);
  return volume.disk && !volume.partition ? findRootOn(volume.disk, context.signal) : volume;
}

/** The root's own disk goes first, because another disk may hold a copy of the same image, UUIDs and all. */
async function findSource({ source }: FstabEntry, root: Volume, signal: AbortSignal): Promise<Volume | undefined> {
  for (const volume of root.disk ? await volumesOn(root.disk, signal) : []) {
    const { uuid, label } = await probe(volume, signal);
    const tags = { UUID: uuid, LABEL: label, PARTUUID: volume.partition?.uuid, PARTLABEL: volume.partition?.name };
    const sources = Object.entries(tags).map(([tag, value]) => value && `${tag}=${value}`.toLowerCase());
    if (sources.includes(source.toLowerCase())) return volume;
  }
  if (!root.isDevice) return undefined;
  // A name such as /dev/sdb1 may mean another disk here than in the installed system.
  if (source.startsWith('/')) return /^\/dev\/[^/]+\/[^/]+$/.test(source) ? deviceVolume(source) : undefined;
  const { stdout } = await tryProgram('blkid', ['-c', '/dev/null', '-o', 'device', '-t', source], { signal });
  const [device, ...others] = stdout.split('\n').filter(Boolean);
  return device && others.length === 0 ? deviceVolume(device) : undefined;
}

interface SystemMount {
  root: Volume;
  readOnly?: boolean;
  /** Mount only the filesystems that this path passes through. */
  toward?: string;
}

/** Mounts a root filesystem and the local filesystems that its fstab lists. */
export function withInstalledSystem<T>(
  { root, readOnly, toward }: SystemMount,
  { signal, log }: ActionContext,
  use: (tree: MountTree) => Promise<T>,
): Promise<T> {
  const access = readOnly ? ['ro'] : [];
  return withMountTree(
    signal,
    async (tree) => {
      await tree.mountVolume(root, '/', access);
      const subvolume = rootSubvolume(tree);
      if (subvolume && (await probe(root, signal)).type === 'btrfs') {
        await tree.unmountAll();
        await tree.mountVolume(root, '/', [...access, `subvol=${subvolume}`]);
      }
      const fstab = parseFstab(await readFile(await tree.resolve('/etc/fstab'), 'utf8').catch(() => ''));
      for (const entry of inMountOrder(fstab)) {
        const { source, path, type, options } = entry;
        const isLocal = LINUX_FILESYSTEM.test(type) || type === 'vfat' || type === 'auto';
        if (!isLocal || !/^\/./.test(path) || options.includes('noauto') || options.includes('bind')) continue;
        if (toward && !toward.startsWith(`${path}/`)) continue;
        const volume = await findSource(entry, root, signal);
        if (volume && (type === 'auto' || (await canMount(volume, type)))) {
          await tree.mountVolume(volume, path, [...access, ...options.filter((option) => option.startsWith('subvol'))]);
        } else {
          const problem = `${path} is not mounted: ${volume ? `this kernel has no ${type}` : `no single volume matches ${source}`}`;
          if (toward) throw new Error(`${problem}. Name its partition instead`);
          log(problem);
        }
      }
      return use(tree);
    },
    log,
  );
}

/** If the system has SELinux, labels what was made since then on its other filesystems, while they were not under it. */
export async function labelSystem(root: Volume, since: number, context: ActionContext): Promise<void> {
  const { type = '' } = await probe(root, context.signal);
  if (!(await canMount(root, type))) return;
  const onlyRoot = { root, toward: '/etc/selinux', readOnly: true };
  if (!(await withInstalledSystem(onlyRoot, context, (tree) => labelRulesOf(tree.root)))) return;
  await withInstalledSystem({ root }, context, async (tree) => {
    tree.since = since;
  });
}
