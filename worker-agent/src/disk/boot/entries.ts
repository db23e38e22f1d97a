import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { BOOT_HINT, BOOT_HINT_VENDOR } from '../../../../src/contract/protocol/boot-hint.ts';
import type { ActionContext } from '../../context.ts';
import { runProgram } from '../../system/program.ts';
import { attribute } from '../../system/sysfs.ts';
import type { LocalDisk } from '../disks.ts';
import { type MountTree, withMountTree } from '../files/mount.ts';
import { systemDiskIfClear } from '../selection.ts';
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

/**
 * For the agent's last action, after an install with no `boot-entry`. If shim would make an entry, and put it before
 * the network on a machine with no BMC, the entry is made now in its right place. Returns warnings.
 */
export async function guardBootOrder(context: ActionContext): Promise<string[]> {
  const { host, machine, signal } = context;
  if (!host.inBootImage || areEntriesSet || !(await canSetVariables())) return [];
  try {
    const disk = await systemDiskIfClear(context);
    if (!disk || !(await wasWritten(disk))) return [];
    const system = await loaderOn(disk, undefined, signal);
    if (system?.hasFallback && !machine.hasBmc) await makeBootable([system], context);
    // The hint of an earlier install may lead to another disk.
    else await setHint(undefined);
    return system?.refusal ? [system.refusal] : [];
  } catch (error) {
    signal.throwIfAborted();
    const { message } = error as Error;
    return [`the boot order could not be checked, so the disk may come before the network: ${message}`];
  }
}
