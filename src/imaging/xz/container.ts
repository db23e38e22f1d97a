import { crc32 } from 'node:zlib';

// The layout is from "The .xz File Format" 1.1.0. The xz program does the decompressing and checks each block.

export const STREAM_HEADER_BYTES = 12;
const HAS_BOTH_SIZES = 0xc0;
const LZMA2 = 0x21;
const DICTIONARY_OF_256_KIB = 12;

export interface BlockSizes {
  /** The block's length in the file: header, data, padding and check. */
  length: number;
  /** The same without the padding, as the index records it. */
  unpadded: number;
  /** The size of its content, decompressed. */
  size: number;
}

const padded = (length: number): number => Math.ceil(length / 4) * 4;

function readNumber(data: Buffer, start: number): [value: number, end: number] {
  let value = 0;
  let at = start;
  do value += ((data[at] ?? 0) & 0x7f) * 128 ** (at - start);
  while ((data[at++] ?? 0) & 0x80);
  return [value, at];
}

function numberBytes(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) | 0x80, ...numberBytes(Math.floor(value / 128))];
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

/** The length of a block's header, from the header's first byte. */
export function blockHeaderBytes(first: number): number {
  return (first + 1) * 4;
}

/** Undefined unless `block` starts with a valid header that states its sizes, as `xz -T` writes them. */
export function blockSizes(streamHeader: Buffer, block: Buffer): BlockSizes | undefined {
  const headerBytes = blockHeaderBytes(block[0] ?? 0);
  if (!block[0] || block.length < headerBytes || (block.readUInt8(1) & HAS_BOTH_SIZES) !== HAS_BOTH_SIZES) return;
  if (crc32(block.subarray(0, headerBytes - 4)) !== block.readUInt32LE(headerBytes - 4)) return;
  const [compressed, next] = readNumber(block, 2);
  const [size] = readNumber(block, next);
  const check = streamHeader.readUInt8(7) & 0x0f;
  const unpadded = headerBytes + compressed + (check ? 2 << Math.ceil(check / 3) : 0);
  return { length: padded(unpadded), unpadded, size };
}

/** The block with a header that asks for little memory. It then decompresses to the same content, or fails. */
export function withSmallDictionary(block: Buffer): Buffer {
  const copy = Buffer.from(block);
  const [, filterAt] = readNumber(copy, readNumber(copy, 2)[1]);
  if (copy[filterAt] !== LZMA2) return copy;
  copy[filterAt + 2] = DICTIONARY_OF_256_KIB;
  const crcAt = blockHeaderBytes(copy.readUInt8(0)) - 4;
  copy.writeUInt32LE(crc32(copy.subarray(0, crcAt)), crcAt);
  return copy;
}

/** The index and footer that end a stream of these blocks. There is only one right way to write them. */
export function streamEnd(streamHeader: Buffer, blocks: BlockSizes[]): Buffer {
  const records = [
    0,
    ...[blocks.length, ...blocks.flatMap(({ unpadded, size }) => [unpadded, size])].flatMap(numberBytes),
  ];
  const index = Buffer.alloc(padded(records.length));
  index.set(records);
  const footer = Buffer.concat([uint32(index.length / 4), streamHeader.subarray(6, 8)]);
  return Buffer.concat([index, uint32(crc32(index)), uint32(crc32(footer)), footer, Buffer.from('YZ')]);
}
