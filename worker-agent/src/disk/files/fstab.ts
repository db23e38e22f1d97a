export interface FstabEntry {
  source: string;
  path: string;
  type: string;
  options: string[];
}

export function parseFstab(text: string): FstabEntry[] {
  return text.split('\n').flatMap((line) => {
    const [source, path, type = 'auto', options = 'defaults'] = line
      .trim()
      .split(/\s+/)
      .map((field) =>
        field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8))),
      );
    if (!source || !path || source.startsWith('#')) return [];
    return [{ source: source.replaceAll('"', ''), path, type, options: options.split(',') }];
  });
}

/** XFS and btrfs check themselves as they mount. */
function fsckPass({ path, type }: FstabEntry): number {
  if (!/^(ext\d|vfat)$/.test(type)) return 0;
  return path === '/' ? 1 : 2;
}

export function formatFstab(entries: FstabEntry[]): string {
  const lines = entries.map((entry) => {
    const path = entry.path.replace(
      /[ \\]/g,
      (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, '0')}`,
    );
    return `${entry.source} ${path} ${entry.type} ${entry.options.join()} 0 ${fsckPass(entry)}\n`;
  });
  return lines.join('');
}

/** Parents first. */
export function inMountOrder<M extends { path: string }>(mounts: M[]): M[] {
  return mounts.toSorted((a, b) => a.path.length - b.path.length);
}
