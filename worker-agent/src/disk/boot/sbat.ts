// Secure Boot Advanced Targeting (SBAT.md in shim's source): a loader states the generation of each of its components,
// and the firmware stores the lowest generation of each that shim may start.

/** How the .sbat section of a loader begins. It ends with a NUL. */
const SECTION_START = 'sbat,1,SBAT Version,';

function generations(csv: string): Map<string, number> {
  return new Map([...csv.matchAll(/^([^,\n]+),(\d+)/gm)].map(([, name = '', number]) => [name, Number(number)]));
}

/** Why shim refuses the loader when the firmware has this SBAT level, if it does. */
export function revocationOf(loader: Buffer, level: string): string | undefined {
  const start = loader.indexOf(SECTION_START);
  if (start < 0) return undefined;
  const lowest = generations(level);
  const [section = ''] = loader.toString('latin1', start, start + 4096).split('\0');
  for (const [name, generation] of generations(section)) {
    const needed = lowest.get(name) ?? 0;
    if (generation < needed) return `it is generation ${generation} of ${name}, and this machine requires ${needed}`;
  }
  return undefined;
}
