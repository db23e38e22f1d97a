// Frame layout is from RFC 8878, 3.1.
const MAGIC = 0xfd2fb528;
const MAX_BLOCK_BYTES = 128 * 1024;
const RLE_BLOCK = 1;

interface FrameHeader {
  length: number;
  contentSize?: number;
  /** Whether the window is the whole content. */
  singleSegment: boolean;
  checksum: boolean;
}

function frameHeader(data: Buffer): FrameHeader | undefined {
  if (data.length < 9 || data.readUInt32LE(0) !== MAGIC) return undefined;
  const descriptor = data.readUInt8(4);
  const singleSegment = (descriptor >> 5) & 1;
  const sizeAt = 6 - singleSegment + ((1 << (descriptor & 3)) >> 1);
  const sizeBytes = descriptor >> 6 ? 1 << (descriptor >> 6) : singleSegment;
  const length = sizeAt + sizeBytes;
  if (length > data.length) return undefined;
  const contentSize = sizeBytes >= 4 ? data.readUIntLE(sizeAt, Math.min(sizeBytes, 6)) : undefined;
  return { length, contentSize, singleSegment: singleSegment === 1, checksum: (descriptor & 4) !== 0 };
}

/** The content size in the first frame's header: a lower bound for the whole file. 0 if it is absent or tiny. */
export function declaredSize(head: Buffer): number {
  return frameHeader(head)?.contentSize ?? 0;
}

/** The memory that the first frame needs for its history. 0 if `head` does not start a frame. */
export function windowSize(head: Buffer): number {
  const header = frameHeader(head);
  if (!header) return 0;
  if (header.singleSegment) return header.contentSize ?? 0;
  const descriptor = head.readUInt8(5);
  return 2 ** (10 + (descriptor >> 3)) * (1 + (descriptor & 7) / 8);
}

/** The frame at the start of `data` without what follows it, or undefined if there is no whole frame. */
export function firstFrame(data: Buffer): Buffer | undefined {
  const header = frameHeader(data);
  if (!header) return undefined;
  for (let at = header.length; at + 3 <= data.length; ) {
    const block = data.readUIntLE(at, 3);
    at += 3 + (((block >> 1) & 3) === RLE_BLOCK ? 1 : block >> 3);
    const end = at + (header.checksum ? 4 : 0);
    if (block & 1) return end <= data.length ? data.subarray(0, end) : undefined;
  }
  return undefined;
}

/** Wraps uncompressed data in a frame, so that it can go through zstd in order with the compressed frames. */
export function storedFrame(data: Buffer): Buffer {
  const parts: Buffer[] = [Buffer.from('28b52ffd0038', 'hex')];
  for (let at = 0; at < data.length; at += MAX_BLOCK_BYTES) {
    const block = data.subarray(at, at + MAX_BLOCK_BYTES);
    const header = Buffer.alloc(3);
    header.writeUIntLE((block.length << 3) | Number(at + block.length === data.length), 0, 3);
    parts.push(header, block);
  }
  return Buffer.concat(parts);
}
