import { existsSync } from 'node:fs';
import { appendFile, readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { MenuEntry } from '../../../../src/imaging/inspect/grub-menu.ts';
import type { ActionContext } from '../../context.ts';
import { runProgram } from '../../system/program.ts';
import { withScratchDirectory } from '../../system/scratch.ts';
import { attribute } from '../../system/sysfs.ts';
import type { MountTree } from '../files/mount.ts';
import { probe, type Volume } from '../volume.ts';

async function rootArgument(root: Volume, hasInitrd: boolean, signal: AbortSignal): Promise<string> {
  // An initramfs activates a logical volume only if root= names it. Without an initramfs, root=UUID= does not work.
  const mapping = root.isDevice && (await attribute(`/sys/class/block/${basename(root.path)}/dm/name`));
  if (mapping) return `root=/dev/mapper/${mapping}`;
  if (!hasInitrd && root.partition?.uuid) return `root=PARTUUID=${root.partition.uuid}`;
  return `root=UUID=${(await probe(root, signal)).uuid}`;
}

/** kexec takes one initrd. The kernel reads archives one after another, each from a multiple of four bytes. */
async function joinInitrds(initrds: string[], directory: string): Promise<string | undefined> {
  if (initrds.length < 2) return initrds[0];
  for (const path of initrds) {
    const data = await readFile(path);
    await appendFile(`${directory}/initrd`, data);
    await appendFile(`${directory}/initrd`, Buffer.alloc(-data.length & 3));
  }
  return `${directory}/initrd`;
}

export async function loadKernelFile(
  kernel: string,
  initrd: string | undefined,
  cmdline: string,
  signal: AbortSignal,
): Promise<void> {
  const files = [kernel, ...(initrd ? [`--initrd=${initrd}`] : [])];
  await runProgram('kexec', ['--kexec-syscall-auto', '--load', ...files, `--command-line=${cmdline}`], { signal });
}

/** Loads a kernel of the system that is mounted as `tree`. A bad one fails here, while the server can still be told. */
export async function loadKernel(
  { kernel, initrds, cmdline: given }: MenuEntry,
  root: Volume,
  tree: MountTree,
  { host, signal, log }: ActionContext,
): Promise<void> {
  for (const path of [kernel, ...initrds]) {
    if (!existsSync(await tree.resolve(path))) throw new Error(`${root.name} has no ${path}`);
  }
  const cmdline = /(^| )root=/.test(given)
    ? given
    : `${await rootArgument(root, initrds.length > 0, signal)} ro ${given}`.trim();
  log(`kernel ${kernel}\ninitrd ${initrds.join(' ') || 'none'}\ncmdline ${cmdline}`);
  if (!host.inBootImage) return;
  await withScratchDirectory(async (directory) => {
    const initrd = await joinInitrds(await Promise.all(initrds.map((path) => tree.resolve(path))), directory);
    await loadKernelFile(await tree.resolve(kernel), initrd, cmdline, signal);
  });
}

/** Jumps into the loaded kernel. */
export async function startKernel({ host }: ActionContext): Promise<void> {
  if (host.inBootImage) await runProgram('kexec', ['--exec']);
}
