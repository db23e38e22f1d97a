import type { FileHandle } from 'node:fs/promises';
import { MiB } from '../../../../src/contract/protocol/scalars.ts';
import { type Region, withFile } from '../raw.ts';

// Reads where logical volumes lie from LVM's metadata on the disk. LVM's own tools would need root and a block device,
// and would have to activate whatever the last owner left. The format is that of lib/format_text in LVM's source.

const SECTOR = 512;
const MAX_METADATA_BYTES = 16 * MiB;

interface Section {
  [key: string]: Section | string[];
}

async function read(file: FileHandle, offset: number, length: number): Promise<Buffer> {
  return (await file.read(Buffer.alloc(length), 0, length, offset)).buffer;
}

const u64 = (data: Buffer, at: number): number => Number(data.readBigUInt64LE(at));

/** The physical volume's id and its group's metadata. Undefined if the region is not a physical volume. */
async function readMetadata(file: FileHandle, start: number): Promise<{ id: string; text: string } | undefined> {
  const head = await read(file, start, 4 * SECTOR);
  const label = [0, 1, 2, 3].map((n) => n * SECTOR).find((at) => head.toString('latin1', at, at + 8) === 'LABELONE');
  if (label === undefined) return undefined;
  const header = label + head.readUInt32LE(label + 20);
  // After the id and the size come two lists of areas, each ended by an empty one: those for data, then for metadata.
  let entry = header + 40;
  while (u64(head, entry) !== 0) entry += 16;
  const [area, areaSize] = [u64(head, entry + 16), u64(head, entry + 24)];
  if (area === 0) return undefined;
  const areaHeader = await read(file, start + area, SECTOR);
  const [offset, size] = [u64(areaHeader, 40), Math.min(u64(areaHeader, 48), MAX_METADATA_BYTES)];
  // The area is a ring buffer, which wraps around to just after its header.
  const first = await read(file, start + area + offset, Math.min(size, areaSize - offset));
  const rest = await read(file, start + area + SECTOR, size - first.length);
  return { id: head.toString('latin1', header, header + 32), text: Buffer.concat([first, rest]).toString('latin1') };
}

/** `name { ... }`, `key = value` and `key = [value, ...]`. Every value becomes a list of texts. */
function parse(text: string): Section {
  const tokens = (text.match(/"(?:[^"\\]|\\.)*"|#.*|[{}[\]=]|[^\s{}[\]=,"#]+/g) ?? []).filter(
    (each) => each[0] !== '#',
  );
  let at = 0;
  const section = (): Section => {
    const found: Section = Object.create(null);
    for (let key = tokens[at++]; key !== undefined && key !== '}'; key = tokens[at++]) {
      if (tokens[at++] === '{') {
        found[key] = section();
        continue;
      }
      const isList = tokens[at] === '[';
      const end = isList ? tokens.indexOf(']', at) : at + 1;
      if (end < 0) break;
      found[key] = tokens.slice(isList ? at + 1 : at, end).map((value) => value.replace(/^"|"$/g, ''));
      at = isList ? end + 1 : end;
    }
    return found;
  };
  return section();
}

const sections = (parent: Section[string] | undefined): [string, Section][] =>
  Object.entries(parent ?? {}).filter(
    (entry): entry is [string, Section] => typeof entry[1] === 'object' && !Array.isArray(entry[1]),
  );
const list = (section: Section, key: string): string[] => (Array.isArray(section[key]) ? section[key] : []);
const number = (section: Section, key: string): number => Number(list(section, key)[0] ?? 0);

/** The offset of a logical volume's byte `position` in the extents of the physical volume `name`, if it is there. */
function locate(segment: Section, extentSize: number, name: string, position: number): number | undefined {
  const within = position - number(segment, 'start_extent') * extentSize;
  if (within < 0 || within >= number(segment, 'extent_count') * extentSize) return undefined;
  // Pairs of a physical volume and its first extent. A linear segment is one stripe.
  const stripes = list(segment, 'stripes');
  const count = stripes.length / 2;
  const chunkSize = number(segment, 'stripe_size') * SECTOR || extentSize;
  const chunk = Math.floor(within / chunkSize);
  const [volume, firstExtent] = stripes.slice(2 * (chunk % count));
  if (volume !== name) return undefined;
  return Number(firstExtent) * extentSize + Math.floor(chunk / count) * chunkSize + (within % chunkSize);
}

/** The offsets in `region` of the given bytes of each logical volume. Empty if the region is not a physical volume. */
export async function placesInLogicalVolumes(region: Region, positions: number[]): Promise<number[]> {
  const metadata = await withFile(region.path, 'r', (file) => readMetadata(file, region.offset));
  if (!metadata) return [];
  return sections(parse(metadata.text)).flatMap(([, group]) => {
    const isThisOne = ([, volume]: [string, Section]): boolean =>
      list(volume, 'id')[0]?.replaceAll('-', '') === metadata.id;
    const [name, physical] = sections(group.physical_volumes).find(isThisOne) ?? [];
    if (!name || !physical) return [];
    const extentSize = number(group, 'extent_size') * SECTOR;
    return sections(group.logical_volumes)
      .flatMap(([, volume]) => sections(volume))
      .flatMap(([, segment]) => positions.flatMap((position) => locate(segment, extentSize, name, position) ?? []))
      .map((offset) => number(physical, 'pe_start') * SECTOR + offset);
  });
}
