import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { kexec } from '../../../src/protocol/actions/kexec.ts';
import { initrdOf, menuArguments, newestKernel } from '../disk/boot/kernel.ts';
import { findRoot, withInstalledSystem } from '../disk/files/installed-system.ts';
import { runProgram } from '../disk/program.ts';
import { attribute } from '../disk/sysfs.ts';
import { probe, type Volume } from '../disk/volume.ts';
import { implement } from './action.ts';

async function rootArgument(root: Volume, hasInitrd: boolean, signal: AbortSignal): Promise<string> {
  // An initramfs activates a logical volume only if root= names it, and the kernel alone knows no filesystem UUID.
  const mapping = root.isDevice && (await attribute(`/sys/class/block/${basename(root.path)}/dm/name`));
  if (mapping) return `root=/dev/mapper/${mapping}`;
  if (!hasInitrd && root.partition?.uuid) return `root=PARTUUID=${root.partition.uuid}`;
  return `root=UUID=${(await probe(root, signal)).uuid}`;
}

export const kexecAction = implement(kexec, async (input, context) => {
  const { host, signal } = context;
  const root = await findRoot(input.root, context);
  const toward = input.kernel?.startsWith('/boot/') ? input.kernel : '/boot/';
  await withInstalledSystem({ root, toward, readOnly: true }, context, async (tree) => {
    const kernel = input.kernel ?? (await newestKernel(tree.root));
    if (!kernel) throw new Error(`${root.name} has no /boot/vmlinuz-*. Give the path as kernel`);
    const initrd = input.initrd ?? (await initrdOf(tree.root, kernel));
    for (const path of initrd ? [kernel, initrd] : [kernel]) {
      if (!existsSync(await tree.resolve(path))) throw new Error(`${root.name} has no ${path}`);
    }
    let cmdline = input.cmdline ?? (await menuArguments(tree.root, kernel)) ?? '';
    if (!/(^| )root=/.test(cmdline))
      cmdline = `${await rootArgument(root, Boolean(initrd), signal)} ro ${cmdline}`.trim();
    context.log(`kernel ${kernel}\ninitrd ${initrd ?? 'none'}\ncmdline ${cmdline}`);
    if (!host.inBootImage) return;
    // Loaded now, so that a bad kernel fails the action; only the jump waits for the server.
    const files = [await tree.resolve(kernel), ...(initrd ? [`--initrd=${await tree.resolve(initrd)}`] : [])];
    await runProgram('kexec', ['--kexec-syscall-auto', '--load', ...files, `--command-line=${cmdline}`], { signal });
  });
  return {
    async leave() {
      if (host.inBootImage) await runProgram('kexec', ['--exec']);
    },
  };
});
