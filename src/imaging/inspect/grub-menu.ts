export interface MenuEntry {
  kernel: string;
  initrds: string[];
  cmdline: string;
}

/** A `menuentry`, a `submenu`, or another block such as a function. */
interface Block {
  header: string;
  body: string;
  items: Block[];
}

function parse(menu: string): Block {
  const top: Block = { header: '', body: '', items: [] };
  const open = [top];
  for (const line of menu.split('\n')) {
    const current = open.at(-1) ?? top;
    const isItem = /^\s*(menuentry|submenu)\s/.test(line);
    if (isItem || /^\s*function\s/.test(line)) {
      const block = { header: line, body: '', items: [] };
      if (isItem) current.items.push(block);
      if (!/[\s;]}\s*$/.test(line)) open.push(block);
    } else if (/^\s*}\s*$/.test(line)) open.pop();
    else current.body += `${line}\n`;
  }
  return top;
}

/** `choice` has a number, a title or an id for each level, joined by `>`. GRUB takes the first if it finds none. */
function choose({ items }: Block, [name = '0', ...below]: string[]): Block | undefined {
  const named = /^\d+$/.test(name)
    ? items[Number(name)]
    : items.find(({ header }) => [...header.split(/["']/), ...header.split(/\s/)].includes(name));
  const item = named ?? items[0];
  return item?.items.length ? choose(item, below) : item;
}

/** The entry that a grub.cfg starts by default. `saved` is `saved_entry` from its grubenv. */
export function defaultEntry(menu: string, saved?: string): MenuEntry | undefined {
  const settings = [...menu.matchAll(/^[ \t]*set default=["']?([^"'\n]+)["']?[ \t]*$/gm)].flatMap(([, value = '']) =>
    value.includes('saved_entry') ? (saved ?? []) : value.includes('$') ? [] : value.trim(),
  );
  const entry = choose(parse(menu), settings.at(-1)?.split('>') ?? [])?.body ?? '';
  // Drops words with variables, which only GRUB can expand, and a device before a path, as in ($root)/vmlinuz.
  const words = (command: string): string[] =>
    (new RegExp(`^[ \\t]*${command}(?:efi|16)?[ \\t]+(.*)$`, 'm').exec(entry)?.[1] ?? '')
      .split(/\s+/)
      .map((word) => word.replace(/^\([^)]*\)/, ''))
      .filter((word) => word && !word.includes('$'));
  const [kernel, ...cmdline] = words('linux');
  return kernel ? { kernel, initrds: words('initrd'), cmdline: cmdline.join(' ') } : undefined;
}
