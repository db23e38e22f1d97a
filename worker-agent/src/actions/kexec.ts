import { readFile } from 'node:fs/promises';
import { kexec } from '../../../src/contract/protocol/actions/kexec.ts';
import { defaultEntry, type MenuEntry } from '../../../src/imaging/inspect/grub-menu.ts';
import { guardBootOrder } from '../disk/boot/entries.ts';
import { initrdOf, menuArguments, newestKernel } from '../disk/boot/kernel.ts';
import { loadKernel, startKernel } from '../disk/boot/kexec.ts';
import { findRoot, withInstalledSystem } from '../disk/files/installed-system.ts';
import type { MountTree } from '../disk/files/mount.ts';
import type { Volume } from '../disk/volume.ts';
import { implement } from './action.ts';

async function readMenu(tree: MountTree, path: string, root: Volume): Promise<MenuEntry> {
  const entry = defaultEntry(await readFile(await tree.resolve(path), 'utf8').catch(() => ''));
  if (!entry) throw new Error(`${root.name} has no ${path} with a Linux entry. Give the kernel's path`);
  return entry;
}

export const kexecAction = implement(kexec, async (input, context) => {
  const root = await findRoot(input.root, context);
  const toward = input.kernel?.startsWith('/boot/') ? input.kernel : '/boot/';
  await withInstalledSystem({ root, toward, readOnly: true }, context, async (tree) => {
    const entry = input.menu && !input.kernel ? await readMenu(tree, input.menu, root) : undefined;
    const kernel = input.kernel ?? entry?.kernel ?? (await newestKernel(tree.root));
    if (!kernel) throw new Error(`${root.name} has no /boot/vmlinuz-*. Give the path as kernel`);
    const initrds = [input.initrd ?? entry?.initrds ?? (await initrdOf(tree.root, kernel)) ?? []].flat();
    const cmdline = input.cmdline ?? entry?.cmdline ?? (await menuArguments(tree.root, kernel)) ?? '';
    await loadKernel({ kernel, initrds, cmdline }, root, tree, context);
  });
  return { warnings: await guardBootOrder(context), leave: () => startKernel(context) };
});
