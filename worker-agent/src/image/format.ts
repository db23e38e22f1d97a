export type Compression = 'gzip' | 'xz' | 'zstd' | 'bzip2';

/** Enough to reach the furthest magic number, which is tar's. */
const MAGIC_BYTES = 262;

const hexAt = (head: Buffer, offset: number): string => head.toString('hex', offset, offset + 10);

export function compressionOf(head: Buffer): Compression | undefined {
  const magic = hexAt(head, 0);
  if (magic.startsWith('1f8b08')) return 'gzip';
  if (magic.startsWith('fd377a585a00')) return 'xz';
  // pzstd starts with a skippable frame (RFC 8878, 3.1.2).
  if (/^(28b52ffd|5.2a4d18)/.test(magic)) return 'zstd';
  return /^425a683[1-9](314159265359|177245385090)/.test(magic) ? 'bzip2' : undefined;
}

export function isQcow2(head: Buffer): boolean {
  return hexAt(head, 0).startsWith('514649fb');
}

/** Raw has no magic number, so what is often mistaken for it is told apart here, before it replaces a system. */
export function otherFormatOf(head: Buffer): string | undefined {
  const start = head.toString('latin1', 0, MAGIC_BYTES);
  if (/^\s*<(!doctype html|html|\?xml)/i.test(start)) return 'a web page';
  if (start.startsWith('version https://git-lfs')) return 'a Git LFS pointer';
  if (start.startsWith('KDMV')) return 'a VMDK file';
  if (start.startsWith('vhdxfile') || start.startsWith('conectix')) return 'a VHD file';
  if (hexAt(head, 64).startsWith('7f10dabe')) return 'a VDI file';
  if (hexAt(head, 0).startsWith('504b0304')) return 'a zip archive';
  if (hexAt(head, 0).startsWith('377abcaf271c')) return 'a 7z archive';
  if (hexAt(head, 0).startsWith('04224d18')) return 'an LZ4 file';
  if (compressionOf(head)) return 'a file that was compressed twice';
  return start.startsWith('ustar', 257) ? 'a tar archive' : undefined;
}

/** The first bytes of a stream, and the stream with them still in it. */
export async function peek(
  stream: AsyncIterable<Buffer>,
  length = MAGIC_BYTES,
): Promise<{ head: Buffer; all: AsyncIterable<Buffer> }> {
  const iterator = stream[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < length) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(): AsyncGenerator<Buffer> {
    try {
      yield head;
      yield* { [Symbol.asyncIterator]: () => iterator };
    } finally {
      await iterator.return?.();
    }
  }
  return { head, all: all() };
}
