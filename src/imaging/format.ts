export type Compression = 'gzip' | 'xz' | 'zstd' | 'bzip2';

/** Enough for every magic number, and for a qcow2 header. */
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
