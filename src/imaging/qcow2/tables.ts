import { corrupt, type Qcow2Header } from './header.ts';

/** A range of the file that the reader needs. */
export interface Piece {
  kind: 'l1' | 'l2' | 'data' | 'compressed';
  position: number;
  length: number;
  /** The first byte of the disk that it holds or maps. */
  offset: number;
}

const OFFSET_MASK = 0x00ff_ffff_ffff_fe00n;
const COMPRESSED = 1n << 62n;
const READS_AS_ZEROS = 1n;
/** Neighbouring clusters are read as one piece up to this size. */
export const MAX_RUN_BYTES = 512 * 1024;

function clusterAt(entry: bigint, { clusterSize }: Qcow2Header): number {
  const position = Number(entry & OFFSET_MASK);
  if (position % clusterSize) throw corrupt(`a table points into the middle of a cluster, at byte ${position}`);
  return position;
}

/** The L1 table, a cluster at a time. */
export function rootPieces({ clusterSize, l1Offset, l1Entries }: Qcow2Header): Piece[] {
  const entries = clusterSize / 8;
  return Array.from({ length: Math.ceil(l1Entries / entries) }, (_, index) => ({
    kind: 'l1',
    position: l1Offset + index * clusterSize,
    length: Math.min(entries, l1Entries - index * entries) * 8,
    offset: index * entries * entries * clusterSize,
  }));
}

export function l1Pieces(table: Buffer, first: number, header: Qcow2Header): Piece[] {
  const { clusterSize } = header;
  const pieces: Piece[] = [];
  for (let at = 0, offset = first; at < table.length; at += 8, offset += clusterSize * (clusterSize / 8)) {
    const position = clusterAt(table.readBigUInt64BE(at), header);
    if (position) pieces.push({ kind: 'l2', position, length: clusterSize, offset });
  }
  return pieces;
}

/** The length is an upper bound: it is counted in sectors, and the next cluster may start inside the last. */
function compressedPiece(entry: bigint, offset: number, { clusterBits }: Qcow2Header): Piece {
  const positionBits = 62 - (clusterBits - 8);
  const position = Number(BigInt.asUintN(positionBits, entry));
  const sectors = Number(BigInt.asUintN(62, entry) >> BigInt(positionBits)) + 1;
  return { kind: 'compressed', position, length: sectors * 512 - (position % 512), offset };
}

export function l2Pieces(table: Buffer, first: number, header: Qcow2Header): Piece[] {
  const { clusterSize, size } = header;
  const pieces: Piece[] = [];
  for (let at = 0, offset = first; at < table.length && offset < size; at += 8, offset += clusterSize) {
    const entry = table.readBigUInt64BE(at);
    if (entry & COMPRESSED) {
      pieces.push(compressedPiece(entry, offset, header));
      continue;
    }
    const position = entry & READS_AS_ZEROS ? 0 : clusterAt(entry, header);
    if (!position) continue;
    const length = Math.min(clusterSize, size - offset);
    const last = pieces.at(-1);
    const follows = last?.kind === 'data' && last.position + last.length === position;
    if (follows && last.offset + last.length === offset && last.length < MAX_RUN_BYTES) last.length += length;
    else pieces.push({ kind: 'data', position, length, offset });
  }
  return pieces;
}
