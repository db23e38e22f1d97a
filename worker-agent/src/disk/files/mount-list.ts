import type { MountSelector } from '../../../../src/contract/protocol/actions/volume.ts';
import type { ActionContext } from '../../context.ts';
import { findVolume, probe, type Volume } from '../volume.ts';
import { inMountOrder } from './fstab.ts';

export interface FoundMount {
  path: string;
  volume: Volume;
  type: string;
  uuid: string;
  options: string[];
}

/** Finds every volume of an action's `mounts`, parents first, before any of them is mounted. */
export async function findMounts(mounts: MountSelector[], context: ActionContext): Promise<FoundMount[]> {
  const found: FoundMount[] = [];
  for (const { path, options, ...selector } of inMountOrder(mounts)) {
    const volume = await findVolume(selector, context);
    const { type, uuid } = await probe(volume, context.signal);
    if (!type || !uuid) throw new Error(`${volume.name}, for ${path}, has no filesystem. Format it first`);
    if ((type === 'swap') !== (path === 'swap'))
      throw new Error(`${volume.name} holds ${type}, so it cannot be ${path}`);
    const twin = found.find((other) => other.uuid === uuid);
    if (twin) throw new Error(`${twin.path} and ${path} are the same filesystem, ${uuid}`);
    found.push({ path, volume, type, uuid, options: options?.split(',') ?? [] });
  }
  return found;
}
