import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { newestKernelOf } from '../../../../src/contract/protocol/kernel-names.ts';
import { defaultEntry, type MenuEntry } from '../../../../src/imaging/inspect/grub-menu.ts';
import { entries } from '../../system/sysfs.ts';
import { resolveInRoot } from '../files/mount.ts';

// What an installed system's own boot loader would start. `root` is where that system is mounted.

type Variables = Map<string, string>;

const readText = async (root: string, path: string): Promise<string> =>
  readFile(await resolveInRoot(root, path), 'utf8').catch(() => '');

/** The words of the lines with this key, in an entry of the Boot Loader Specification. */
function wordsOf(entry: string, key: string, variables: Variables): string[] {
  const text = [...entry.matchAll(new RegExp(`^[ \\t]*${key}[ \\t]+(.*)$`, 'gm'))].map(([, value]) => value).join(' ');
  return text
    .replace(/\$\{?(\w+)\}?/g, (_, name: string) => {
      // Red Hat 8 keeps the whole command line in this variable. GRUB takes any other that is not set as empty.
      if (name === 'kernelopts' && !variables.has(name)) throw new Error('its grubenv does not give $kernelopts');
      return variables.get(name) ?? '';
    })
    .split(/\s+/)
    .filter(Boolean);
}

/** The entry in /boot/loader/entries that GRUB has saved as its default, or else that of the newest kernel. */
async function specifiedEntry(root: string, variables: Variables): Promise<MenuEntry | undefined> {
  const all: { id: string; title: string; kernel: string; text: string }[] = [];
  for (const name of await entries(await resolveInRoot(root, '/boot/loader/entries'))) {
    const text = name.endsWith('.conf') ? await readText(root, `/boot/loader/entries/${name}`) : '';
    const [kernel] = wordsOf(text, 'linux', variables);
    if (kernel)
      all.push({ id: basename(name, '.conf'), title: wordsOf(text, 'title', variables).join(' '), kernel, text });
  }
  const saved = variables.get('saved_entry');
  const newest = newestKernelOf(all.map(({ kernel }) => basename(kernel)));
  const entry =
    all.find(({ id, title }) => saved && [id, title].includes(saved)) ??
    all.find(({ kernel }) => basename(kernel) === newest);
  if (!entry) return undefined;
  const { kernel, text } = entry;
  return {
    kernel,
    initrds: wordsOf(text, 'initrd', variables),
    cmdline: wordsOf(text, 'options', variables).join(' '),
  };
}

/** A menu's paths start at the filesystem that holds them: /boot itself, or one with the root in a btrfs subvolume. */
async function locate(root: string, path: string): Promise<string> {
  for (const candidate of [join('/boot', path), path.replace(/^.*?(?=\/boot\/)/, '')])
    if (existsSync(await resolveInRoot(root, candidate))) return candidate;
  return path;
}

/** GRUB's script hides characters such as `;` behind a backslash or in single quotes. The kernel gets them bare. */
const unquoted = (text: string): string => text.replace(/\\(.)|'([^'\s]*)'/g, '$1$2');

/** The default entry of the boot menu, with the system's own paths. Throws if there is none; nothing is guessed. */
export async function defaultBootEntry(root: string): Promise<MenuEntry> {
  const grubFile = async (name: string): Promise<string> =>
    (await readText(root, `/boot/grub/${name}`)) || readText(root, `/boot/grub2/${name}`);
  const settings = [...(await grubFile('grubenv')).matchAll(/^(\w+)=(.*)$/gm)];
  const variables: Variables = new Map(settings.map(([, name = '', value = '']) => [name, value]));
  const own = defaultEntry(await grubFile('grub.cfg'), variables.get('saved_entry'));
  const entry = own ? { ...own, cmdline: unquoted(own.cmdline) } : await specifiedEntry(root, variables);
  if (!entry) throw new Error('the installed system has no Linux entry in its grub.cfg or in /boot/loader/entries');
  const initrds = await Promise.all(entry.initrds.map((path) => locate(root, path)));
  return { ...entry, kernel: await locate(root, entry.kernel), initrds };
}
