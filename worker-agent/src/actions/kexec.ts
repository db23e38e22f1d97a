import { existsSync } from 'node:fs';
import { appendFile, readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { kexec } from '../../../src/contract/protocol/actions/kexec.ts';
import { defaultEntry, type MenuEntry } from '../../../src/imaging/inspect/grub-menu.ts';
import { guardBootOrder } from '../disk/boot/entries.ts';
import { initrdOf, menuArguments, newestKernel } from '../disk/boot/kernel.ts';
import { findRoot, withInstalledSystem } from '../disk/files/installed-system.ts';
import type { MountTree } from '../disk/files/mount.ts';
import { probe, type Volume } from '../disk/volume.ts';
import { runProgram } from '../system/program.ts';
import { withScratchDirectory } from '../system/scratch.ts';
import { attribute } from '../system/sysfs.ts';
import { implement } from './action.ts';

async function rootArgument(root: Volume, hasInitrd: boolean, signal: AbortSignal): Promise<string> {
  // An initramfs activates a logical volume only if root= names it. Without an initramfs, root=UUID= does not work.
  const mapping = root.isDevice && (await attribute(`/sys/class/block/${basename(root.path)}/dm/name`));
  if (mapping) return `root=/dev/mapper/${mapping}`;
  if (!hasInitrd && root.partition?.uuid) return `root=PARTUUID=${root.partition.uuid}`;
  return `root=UUID=${(await probe(root, signal)).uuid}`;
}

async function readMenu(tree: MountTree, path: string, root: Volume): Promise<MenuEntry> {
  const entry = defaultEntry(await readFile(await tree.resolve(path), 'utf8').catch(() => ''));
  if (!entry) throw new Error(`${root.name} has no ${path} with a Linux entry. Give the kernel's path`);
  return entry;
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

export const kexecAction = implement(kexec, async (input, context) => {
  const { host, signal } = context;
  const root = await findRoot(input.root, context);
  const toward = input.kernel?.startsWith('/boot/') ? input.kernel : '/boot/';
  await withInstalledSystem({ root, toward, readOnly: true }, context, async (tree) => {
    const entry = input.menu && !input.kernel ? await readMenu(tree, input.menu, root) : undefined;
    const kernel = input.kernel ?? entry?.kernel ?? (await newestKernel(tree.root));
    if (!kernel) throw new Error(`${root.name} has no /boot/vmlinuz-*. Give the path as kernel`);
    const initrds = [input.initrd ?? entry?.initrds ?? (await initrdOf(tree.root, kernel)) ?? []].flat();
    for (const path of [kernel, ...initrds]) {
      if (!existsSync(await tree.resolve(path))) throw new Error(`${root.name} has no ${path}`);
    }
    let cmdline = input.cmdline ?? entry?.cmdline ?? (await menuArguments(tree.root, kernel)) ?? '';
    if (!/(^| )root=/.test(cmdline))
      cmdline = `${await rootArgument(root, initrds.length > 0, signal)} ro ${cmdline}`.trim();
    context.log(`kernel ${kernel}\ninitrd ${initrds.join(' ') || 'none'}\ncmdline ${cmdline}`);
    if (!host.inBootImage) return;
    // Loaded now, so that a bad kernel fails the action; only the jump waits for the server.
    await withScratchDirectory(async (directory) => {
      const initrd = await joinInitrds(await Promise.all(initrds.map((path) => tree.resolve(path))), directory);
      const files = [await tree.resolve(kernel), ...(initrd ? [`--initrd=${initrd}`] : [])];
      await runProgram('kexec', ['--kexec-syscall-auto', '--load', ...files, `--command-line=${cmdline}`], { signal });
    });
  });
  return {
    warnings: await guardBootOrder(context),
    async leave() {
      if (host.inBootImage) await runProgram('kexec', ['--exec']);
    },
  };
});
