import { existsSync } from 'node:fs';
import { bootEntry } from '../../../src/contract/protocol/actions/boot-entry.ts';
import { bootedByUefi, findEsp, findLoader, type NewEntry, setBootEntries } from '../disk/boot/uefi.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { withMountTree } from '../disk/files/mount.ts';
import { findDisk } from '../disk/selection.ts';
import { probe } from '../disk/volume.ts';
import { runProgram } from '../system/program.ts';
import { implement } from './action.ts';

async function entryFor(
  disk: LocalDisk,
  given: string | undefined,
  signal: AbortSignal,
): Promise<NewEntry | undefined> {
  const esp = await findEsp(disk, signal);
  if (!esp?.partition || (await probe(esp, signal)).type !== 'vfat') return undefined;
  const loader = await withMountTree(signal, async (tree) => {
    await tree.mountVolume(esp, '/', ['ro']);
    if (!given) return findLoader(tree.root);
    return existsSync(await tree.resolve(given)) ? given : undefined;
  });
  return loader ? { disk: disk.path, partition: esp.partition.number, loader } : undefined;
}

export const bootEntryAction = implement(bootEntry, async (input, context) => {
  const { host, machine, signal } = context;
  if (!host.inBootImage || !bootedByUefi()) {
    context.log(
      `no boot entry is set: ${host.inBootImage ? 'the firmware is a BIOS' : 'the agent is a plain process'}`,
    );
    return undefined;
  }
  const wanted: NewEntry[] = [];
  for (const selector of input.disks ?? [undefined]) {
    const disk = await findDisk(selector, context);
    const entry = await entryFor(disk, input.loader, signal);
    if (!entry && input.loader) throw new Error(`${disk.device} has no EFI system partition with ${input.loader}`);
    context.log(entry ? `${disk.device} boots ${entry.loader}` : `${disk.device} has no EFI loader and gets no entry`);
    if (entry) wanted.push(entry);
  }
  if (wanted.length === 0) return undefined;
  context.willWrite();
  const order = await setBootEntries(wanted, !machine.hasBmc, (args) => runProgram('efibootmgr', args, { signal }));
  context.log(`the boot order is ${order.join()}`);
});
