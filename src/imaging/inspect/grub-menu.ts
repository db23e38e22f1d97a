export interface MenuEntry {
  kernel: string;
  initrds: string[];
  cmdline: string;
}

/** The entry of a grub.cfg that `set default` names by its number or title, or else the first. */
export function defaultEntry(menu: string): MenuEntry | undefined {
  const chosen = [...menu.matchAll(/^\s*set default=["']?([^"'$\n]+)["']?\s*$/gm)].at(-1)?.[1]?.trim() ?? '0';
  const entries = menu.split(/^[ \t]*menuentry[ \t]/m).slice(1);
  const titled = entries.find((entry) => entry.split('\n', 1).join().split(/["']/).includes(chosen));
  const entry = (/^\d+$/.test(chosen) ? entries[Number(chosen)] : titled) ?? entries[0] ?? '';
  // Drops words with variables, which only GRUB can expand, and a device before a path, as in ($root)/vmlinuz.
  const words = (command: string): string[] =>
    (new RegExp(`^[ \\t]*${command}(?:efi|16)?[ \\t]+(.*)$`, 'm').exec(entry)?.[1] ?? '')
      .split(/\s+/)
      .map((word) => word.replace(/^\([^)]*\)/, ''))
      .filter((word) => word && !word.includes('$'));
  const [kernel, ...cmdline] = words('linux');
  return kernel ? { kernel, initrds: words('initrd'), cmdline: cmdline.join(' ') } : undefined;
}
