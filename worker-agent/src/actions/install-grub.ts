import { basename } from 'node:path';
import { installGrub } from '../../../src/contract/protocol/actions/install-grub.ts';
import { partitionTypes } from '../../../src/contract/protocol/actions/partition.ts';
import type { DiskSelector } from '../../../src/contract/protocol/machine.ts';
import { type ActionContext, assertBootImage } from '../context.ts';
import { bootedByUefi, findEsp } from '../disk/boot/uefi.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { hasProgram, tryInChroot, withChroot } from '../disk/files/chroot.ts';
import { findRoot } from '../disk/files/installed-system.ts';
import type { MountTree } from '../disk/files/mount.ts';
import { readPartitionTable } from '../disk/partition-table.ts';
import { findDisk } from '../disk/selection.ts';
import { layersOf, WITHOUT_UDEV } from '../disk/stack.ts';
import { deviceVolume, type Volume } from '../disk/volume.ts';
import { ExitError } from '../system/program.ts';
import { holders } from '../system/sysfs.ts';
import { implement } from './action.ts';

async function bootDisks(
  root: Volume,
  given: DiskSelector[] | undefined,
  context: ActionContext,
): Promise<LocalDisk[]> {
  if (given) return Promise.all(given.map((selector) => findDisk(selector, context)));
  const layers = await layersOf(root.path);
  return (await context.host.disks.list()).filter(({ path }) => layers.includes(basename(path)));
}

/** The disk's EFI system partition, or the mirror that it is part of. */
async function espOf(disk: LocalDisk, signal: AbortSignal): Promise<Volume> {
  const esp = await findEsp(disk, signal);
  if (!esp) throw new Error(`${disk.device} needs a partition of type efi, because this machine boots by UEFI`);
  const [mirror] = await holders(basename(esp.path));
  return (mirror && (await deviceVolume(`/dev/${mirror}`))) || esp;
}

async function assertBiosBootPartition(disk: LocalDisk, signal: AbortSignal): Promise<void> {
  const table = await readPartitionTable(disk, signal);
  if (table?.kind === 'gpt' && !table.partitions.some(({ type }) => type === partitionTypes['bios-boot'].gpt)) {
    throw new Error(`${disk.device} needs a 1MiB partition of type bios-boot, because this machine boots by BIOS`);
  }
}

/** Debian has grub-install and /boot/grub; Red Hat and SUSE have grub2-install and /boot/grub2. */
async function grubName(tree: MountTree): Promise<string> {
  for (const name of ['grub', 'grub2']) if (await hasProgram(tree, `${name}-install`)) return name;
  throw new Error(
    'the installed system has no grub-install. Add GRUB to its archive, or install it with run and chroot',
  );
}

export const installGrubAction = implement(installGrub, async (input, context) => {
  assertBootImage(context, 'install-grub');
  const { signal } = context;
  const root = await findRoot(input.root, context);
  const disks = await bootDisks(root, input.disks, context);
  const uefi = bootedByUefi();
  const esps = uefi ? await Promise.all(disks.map((disk) => espOf(disk, signal))) : [];
  if (!uefi) await Promise.all(disks.map((disk) => assertBiosBootPartition(disk, signal)));

  context.willWrite();
  await withChroot(root, context, async (tree) => {
    const grub = await grubName(tree);
    const options = { signal, env: WITHOUT_UDEV, onOutput: context.write };
    const run = async (...command: string[]): Promise<void> => {
      context.log(command.join(' '));
      const { exitCode, stderr } = await tryInChroot(tree, command, options);
      if (exitCode !== 0) throw new ExitError(`${command[0]} failed: ${stderr.split('\n').at(-1)}`, exitCode);
    };
    for (const disk of uefi ? [] : disks) await run(`${grub}-install`, '--target=i386-pc', disk.path);
    for (const [index, esp] of esps.entries()) {
      const directory = `/run/esp${index}`;
      await tree.mountVolume(esp, directory);
      const target = `--target=${process.arch === 'arm64' ? 'arm64' : 'x86_64'}-efi`;
      // Under the vendor's name for boot-entry, and at the fallback path for firmware that has lost its entries.
      for (const place of [[], ['--removable']]) {
        await run(`${grub}-install`, target, `--efi-directory=${directory}`, '--no-nvram', ...place);
      }
    }
    await run(`${grub}-mkconfig`, '-o', `/boot/${grub}/grub.cfg`);
  });
});
