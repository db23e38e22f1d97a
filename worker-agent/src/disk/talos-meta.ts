// Talos's META partition starts with two copies of one block: a magic number, then tags with their lengths and values,
// and at its end a SHA-256 of the block and a second magic number. All numbers are big-endian.

import { createHash } from 'node:crypto';
import { type Region, withFile } from './raw.ts';

const LENGTH = 256 * 1024;
const [HEAD, TAIL] = [0x5a4b3c2d, 0xa5b4c3d2];
const CHECKSUM = LENGTH - 36;

/** The block with its checksum made anew. */
function sealed(block: Buffer): Buffer {
  const copy = Buffer.from(block).fill(0, CHECKSUM, CHECKSUM + 32);
  createHash('sha256').update(copy).digest().copy(copy, CHECKSUM);
  return copy;
}

function decode(block: Buffer): Map<number, Buffer> | undefined {
  if (block.readUInt32BE(0) !== HEAD || !sealed(block).equals(block)) return undefined;
  const tags = new Map<number, Buffer>();
  for (let at = 4; at + 8 <= CHECKSUM && block.readUInt32BE(at) !== 0; at += 8 + block.readUInt32BE(at + 4))
    tags.set(block.readUInt32BE(at), block.subarray(at + 8, at + 8 + block.readUInt32BE(at + 4)));
  return tags;
}

function encode(tags: Map<number, Buffer>): Buffer {
  const block = Buffer.alloc(LENGTH);
  let at = block.writeUInt32BE(HEAD);
  for (const [tag, value] of tags) {
    if (at + 8 + value.length > CHECKSUM) throw new Error("Talos's META partition is full");
    at = block.writeUInt32BE(value.length, block.writeUInt32BE(tag, at));
    at += value.copy(block, at);
  }
  block.writeUInt32BE(TAIL, LENGTH - 4);
  return sealed(block);
}

/** Keeps the other tags. One of them tells a new image to remove the boot loader that the machine does not use. */
export function setMetaTag({ path, offset }: Region, tag: number, value: string): Promise<void> {
  return withFile(path, 'r+', async (file) => {
    const { buffer } = await file.read(Buffer.alloc(2 * LENGTH), 0, 2 * LENGTH, offset);
    const tags = decode(buffer.subarray(0, LENGTH)) ?? decode(buffer.subarray(LENGTH)) ?? new Map();
    const block = encode(tags.set(tag, Buffer.from(value)));
    for (const copy of [0, 1]) await file.write(block, 0, LENGTH, offset + copy * LENGTH);
    await file.datasync();
  });
}
