import { IngotError } from '../../src/contract/schema/errors.ts';

/** Old character sets, rules for breaking and spelling out text, and every language but English. */
const UNNEEDED = /\.cnv$|\/(brkitr|rbnf|translit)\/|\/(?!en(_US)?\.|res_index)[a-z]{2,3}(_\w+)?\.res$/;

/**
 * Debian's Node links to all of ICU's data, which would be an eighth of the boot image. This takes the unneeded items
 * out of the library's table of contents and zeroes them, in place, so that they compress to nothing. ICU's `icupkg`
 * does the same for a .dat file, but Debian has the data only as a shared library. The layout is that of ucmndata.h.
 */
export function trimIcuData(library: Buffer): void {
  const header = library.indexOf('CmnD') - 12;
  if (header < 0 || library.readUInt16BE(header + 2) !== 0xda27)
    throw new IngotError('failed', "Debian's libicudata has a layout that this version of Ingot does not know");
  const table = header + library.readUInt16LE(header);
  const items = Array.from({ length: library.readUInt32LE(table) }, (_, index) => {
    const at = table + 4 + 8 * index;
    const [name, start] = [table + library.readUInt32LE(at), table + library.readUInt32LE(at + 4)];
    const isNeeded = !UNNEEDED.test(library.toString('latin1', name, library.indexOf(0, name)));
    return { entry: Buffer.from(library.subarray(at, at + 8)), start, isNeeded };
  });
  // An item ends where the next begins, so the last one's end is not known.
  for (const [index, { start, isNeeded }] of items.entries())
    if (!isNeeded) library.fill(0, start, items[index + 1]?.start ?? start);
  const kept = items.filter(({ isNeeded }) => isNeeded).map(({ entry }) => entry);
  library.writeUInt32LE(kept.length, table);
  Buffer.concat(kept).copy(library, table + 4);
}
