const magic = Buffer.from('\x7fELF\x02\x01', 'latin1');
const dynamicSection = 6;
const neededTag = 1n;

/**
 * The libraries that a 64-bit little-endian ELF file names; none for any other file.
 * `ldd` would answer for the host's libraries and the host's architecture.
 */
export function neededLibraries(file: Buffer): string[] {
  if (!file.subarray(0, magic.length).equals(magic)) return [];
  const word = (offset: number): number => Number(file.readBigUInt64LE(offset));
  const sections = Array.from({ length: file.readUInt16LE(0x3c) }, (_, index) => {
    const header = word(0x28) + index * file.readUInt16LE(0x3a);
    const start = word(header + 0x18);
    const end = start + word(header + 0x20);
    return { type: file.readUInt32LE(header + 4), start, end, link: file.readUInt32LE(header + 0x28) };
  });
  const dynamic = sections.find(({ type }) => type === dynamicSection);
  const strings = dynamic && sections[dynamic.link];
  if (!strings) return [];

  const names: string[] = [];
  for (let entry = dynamic.start; entry < dynamic.end; entry += 16) {
    if (file.readBigUInt64LE(entry) !== neededTag) continue;
    const name = strings.start + word(entry + 8);
    names.push(file.toString('latin1', name, file.indexOf(0, name)));
  }
  return names;
}
