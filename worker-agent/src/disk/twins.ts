import { type ActionContext, PermanentError } from '../context.ts';
import type { LocalDisk } from './disks.ts';
import { type Volume, volumesOn } from './volume.ts';

/**
 * Flatcar, Fedora CoreOS and Talos find their partitions by label, on any disk. With an earlier install on another disk
 * they could start with its config, and write to that disk.
 */
export async function refuseTwins(
  disk: LocalDisk,
  system: string,
  isOwn: (volume: Volume) => boolean | Promise<boolean>,
  { host, signal }: ActionContext,
): Promise<void> {
  for (const other of await host.disks.list()) {
    // A disk with two paths is listed twice.
    if (other.path === disk.path || (other.wwn && other.wwn === disk.wwn && other.serial === disk.serial)) continue;
    for (const volume of await volumesOn(other, signal).catch(() => [])) {
      if (await isOwn(volume))
        throw new PermanentError(
          `${system} finds its partitions by their labels, and could take ${volume.name} for one of ${disk.device}. Wipe or remove ${other.device}, and try again`,
        );
    }
  }
}
