import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { BOOT_HINT, BOOT_HINT_VENDOR } from '../../../../src/contract/protocol/boot-hint.ts';
import type { ActionContext } from '../../context.ts';
import { runProgram } from '../../system/program.ts';
import { attribute } from '../../system/sysfs.ts';
import type { LocalDisk } from '../disks.ts';
import { type MountTree, withMountTree } from '../files/mount.ts';
import { overwrittenDisks, systemDiskIfClear } from '../selection.ts';
import { probe } from '../volume.ts';
import { revocationOf } from './sbat.ts';
import { efiSuffixOf, findEsp, findLoader, type NewEntry, setBootEntries } from './uefi.ts';
import { canSetVariables, readVariable, setVariable } from './variables.ts';

const SECURE_BOOT = 'SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c';
const SBAT_LEVEL = 'SbatLevelRT-605dab50-e046-4300-abb6-3dd810dd8b23';
/** The seventh number in a block device's `stat`. */
const SECTORS_WRITTEN = 6;

/** The loader of an installed system. */
export interface SystemLoader extends NewEntry {
  partitionUuid?: string;
  /** Whether the disk's default path leads to shim's fallback, which puts the disk first in the boot order. */
  hasFallback: boolean;
  /** Why Secure Boot will not start it on this machine, and what to do. */
  refusal?: string;
}

/** Whether entries were set since the machine started. */
let areEntriesSet = false;

async function refusalOf(loader: string, tree: MountTree): Promise<string | undefined> {
  if ((await readVariable(SECURE_BOOT))?.[0] !== 1) return undefined;
  const level = (await readVariable(SBAT_LEVEL))?.toString('latin1') ?? '';
  const next = /^(shim|boot)/i.test(basename(loader)) ? [`${dirname(loader)}/grub${efiSuffixOf()}.efi`] : [];
  for (const path of [loader, ...next]) {
    const file = await readFile(await tree.resolve(path)).catch(() => undefined);
    const reason = file && revocationOf(file, level);
    if (reason)
      return `Secure Boot will refuse ${path}: ${reason} (SBAT). Install an image with a newer shim and GRUB, or turn Secure Boot off`;
  }
  return undefined;
}

/** The loader at the path `given` in the disk's EFI system partition, or else the best one there. */
export async function loaderOn(
  disk: LocalDisk,
  given: string | undefined,
  signal: AbortSignal,
): Promise<SystemLoader | undefined> {
  const esp = await findEsp(disk, signal);
  if (!esp?.partition || (await probe(esp, signal)).type !== 'vfat') return undefined;
  const { number, uuid } = esp.partition;
  return withMountTree(signal, async (tree) => {
    await tree.mountVolume(esp, '/', ['ro']);
    const has = async (path: string): Promise<boolean> => existsSync(await tree.resolve(path));
    const loader = given ?? (await findLoader(tree.root));
    if (!loader || !(await has(loader))) return undefined;
    return {
      ...{ disk: disk.path, partition: number, partitionUuid: uuid, loader },
      hasFallback: await has(`/EFI/BOOT/fb${efiSuffixOf()}.efi`),
      refusal: await refusalOf(loader, tree),
    };
  });
}

async function setHint(system: SystemLoader | undefined): Promise<void> {
  // A partition of an MBR disk has no GUID.
  const known = system?.partitionUuid?.length === 36 ? system : undefined;
  await setVariable(`${BOOT_HINT.partition}-${BOOT_HINT_VENDOR}`, known?.partitionUuid);
  await setVariable(`${BOOT_HINT.loader}-${BOOT_HINT_VENDOR}`, known?.loader.replaceAll('/', '\\'));
}

/** Makes both the firmware and iPXE start these loaders by their own paths. */
export async function makeBootable(systems: SystemLoader[], { machine, signal, log }: ActionContext): Promise<void> {
  const order = await setBootEntries(systems, !machine.hasBmc, (args) => runProgram('efibootmgr', args, { signal }));
  // The system boots without the hint, so firmware that refuses it does not fail the install.
  await setHint(systems[0]).catch((error: Error) => log(`iPXE is not told of the loader: ${error.message}`));
  areEntriesSet = true;
  log(`the boot order is ${order.join()}`);
}

async function wasWritten({ device }: LocalDisk): Promise<boolean> {
  return Number((await attribute(`/sys/class/block/${basename(device)}/stat`)).split(/\s+/)[SECTORS_WRITTEN]) > 0;
}

async function readHint(): Promise<{ partitionUuid: string; loader: string } | undefined> {
  const [partitionUuid, loader] = await Promise.all(
    [BOOT_HINT.partition, BOOT_HINT.loader].map(async (name) =>
      (await readVariable(`${name}-${BOOT_HINT_VENDOR}`))?.toString(),
    ),
  );
  return partitionUuid && loader ? { partitionUuid, loader: loader.replaceAll('\\', '/') } : undefined;
}

/** The loaders of what was installed since the machine started, that of the system disk first. */
async function installedSystems(context: ActionContext): Promise<SystemLoader[]> {
  const { host, signal } = context;
  const systemDisk = await systemDiskIfClear(context);
  const others = (await host.disks.list()).filter(({ device }) => device !== systemDisk?.device);
  const systems: SystemLoader[] = [];
  for (const disk of [...(systemDisk ? [systemDisk] : []), ...others]) {
    if (!overwrittenDisks.has(disk.device)) {
      if (disk !== systemDisk || !(await wasWritten(disk))) continue;
      // A script or a container wrote to it. If the known loader is still there, that was a repair and not an install.
      const hint = await readHint();
      if (hint && (await loaderOn(disk, hint.loader, signal))?.partitionUuid === hint.partitionUuid) continue;
    }
    const system = await loaderOn(disk, undefined, signal);
    if (system) systems.push(system);
  }
  return systems;
}

/**
 * For the agent's last action, after an install with no `boot-entry`. The entry is made now if shim would put its own
 * before the network on a machine with no BMC, or if that of an earlier install leads elsewhere. Returns warnings.
 */
export async function guardBootOrder(context: ActionContext): Promise<string[]> {
  const { host, machine, signal } = context;
  if (!host.inBootImage || areEntriesSet || !(await canSetVariables())) return [];
  try {
    const systems = await installedSystems(context);
    if (systems.length === 0) return [];
    const wouldComeFirst = !machine.hasBmc && systems.some(({ hasFallback }) => hasFallback);
    if (wouldComeFirst || (await readHint())) await makeBootable(systems, context);
    return systems.flatMap(({ refusal }) => refusal ?? []);
  } catch (error) {
    signal.throwIfAborted();
    const { message } = error as Error;
    return [`the boot order could not be checked, so the disk may come before the network: ${message}`];
  }
}
