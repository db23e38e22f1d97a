import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { initramfsNames, newestKernelOf } from '../../../../src/contract/protocol/kernel-names.ts';
import { entries } from '../../system/sysfs.ts';
import { resolveInRoot } from '../files/mount.ts';

// Paths here are the installed system's own; `root` is where it is mounted.

export async function newestKernel(root: string): Promise<string | undefined> {
  const newest = newestKernelOf(await entries(await resolveInRoot(root, '/boot')));
  return newest && `/boot/${newest}`;
}

export async function initrdOf(root: string, kernel: string): Promise<string | undefined> {
  const names = initramfsNames(basename(await resolveInRoot(root, kernel)));
  for (const directory of [dirname(kernel), '/boot']) {
    for (const name of names) {
      if (existsSync(await resolveInRoot(root, join(directory, name)))) return join(directory, name);
    }
  }
  return undefined;
}

/** The arguments that the system's own boot menu gives this kernel: from a Boot Loader Specification entry or GRUB's. */
export async function menuArguments(root: string, kernel: string): Promise<string | undefined> {
  const name = basename(await resolveInRoot(root, kernel));
  const specified = await entries(await resolveInRoot(root, '/boot/loader/entries'));
  const menus = [...specified.map((entry) => `loader/entries/${entry}`), 'grub/grub.cfg', 'grub2/grub.cfg'];
  for (const menu of menus) {
    const text = await readFile(await resolveInRoot(root, `/boot/${menu}`), 'utf8').catch(() => '');
    const lines = [...text.matchAll(/^[ \t]*linux(?:efi|16)?[ \t]+(\S+)(.*)$/gm)];
    const line = lines.find(([, path = '']) => basename(path) === name);
    if (!line) continue;
    const words = (/^options[ \t]+(.*)$/m.exec(text)?.[1] ?? line[2] ?? '').trim().split(/\s+/);
    // Only GRUB can expand its variables.
    return words.filter((word) => !word.includes('$')).join(' ');
  }
  return undefined;
}
