import type { Checksum } from '../contract/protocol/image.ts';
import { Digests } from './checksum.ts';
import { decompress, unpacked } from './compression/decompress.ts';
import { declaredSize } from './compression/zstd.ts';
import { compressionOf, isQcow2, peek } from './format.ts';
import { pooledHashers } from './native/sha2.ts';
import { assertImage, otherFormatOf, peekContent } from './not-an-image.ts';
import { parseHeader } from './qcow2/header.ts';
import { Qcow2Reader } from './qcow2/reader.ts';
import type { DecodedImage, ImageSink, Lane } from './sink.ts';
import { contentHead, hasSmallBlocks, writeBlocks } from './xz/blocks.ts';

/** Enough of an xz file to decompress the start of its content. */
const OUTER_HEAD_BYTES = 4096;

export interface ImageFile {
  /** The name in messages. */
  name: string;
  expected?: Checksum;
  /** Reads the file from its start. The signal ends the reading. It may reuse a buffer once the next is asked for. */
  open(signal: AbortSignal): Promise<{ size?: number; body: AsyncIterable<Buffer> }>;
}

export interface DecodeContext {
  signal: AbortSignal;
  log(line: string): void;
  /** Counts bytes of the file, not of the disk inside it. */
  progress(bytes: number, totalBytes?: number): void;
}

/** Reads the file once from end to end through `use`, and returns its digest. */
export async function readOnce(
  file: ImageFile,
  context: DecodeContext,
  use: (body: AsyncIterable<Buffer>, signal: AbortSignal, size?: number) => Promise<void>,
): Promise<string> {
  const done = new AbortController();
  const signal = AbortSignal.any([context.signal, done.signal]);
  let hashed: AsyncGenerator<Buffer> | undefined;
  try {
    const { size, body } = await file.open(signal);
    const digests = new Digests(file.expected, await pooledHashers());
    hashed = digests.read(body, (bytes) => context.progress(bytes, size));
    await use(hashed, signal, size);
    return digests.verify(file.name);
  } finally {
    done.abort();
    // Until its reader has let go of a refused upload, the rest of it cannot be discarded.
    hashed?.return(undefined).catch(() => undefined);
  }
}

/** Returns the offset after the last byte. */
async function writeRaw(content: AsyncIterable<Buffer>, start: number, lane: Lane): Promise<number> {
  let offset = start;
  for await (const data of content) {
    await lane.write(offset, data);
    offset += data.length;
  }
  return offset;
}

async function isRawInBlocks(head: Buffer, signal: AbortSignal): Promise<boolean> {
  if (compressionOf(head) !== 'xz' || !hasSmallBlocks(head)) return false;
  const content = await contentHead(head, signal);
  return !isQcow2(content) && !otherFormatOf(content);
}

/**
 * Streams an image file into `sink` and verifies it. The server's import and the agent's write both work this way:
 * `http/` downloads the file, `checksum.ts` hashes it, and `compression/`, `xz/` and `qcow2/` decode it.
 */
export async function decodeImage(file: ImageFile, sink: ImageSink, context: DecodeContext): Promise<DecodedImage> {
  const lane = sink.lane();
  let size = 0;
  let qcow2: Qcow2Reader | undefined;
  const digest = await readOnce(file, context, async (body, signal, fileSize = 0) => {
    const outer = await peek(body, OUTER_HEAD_BYTES);
    if (await isRawInBlocks(outer.head, signal)) {
      const { size: done, rest } = await writeBlocks(outer.all, sink, signal);
      size = rest ? await writeRaw(decompress('xz', rest, signal), done, lane) : done;
      return;
    }
    const { head, all } = await peekContent(unpacked(outer.all, signal));
    if (isQcow2(head)) {
      const header = parseHeader(head);
      size = header.size;
      sink.expect(size);
      qcow2 = new Qcow2Reader(header);
      return qcow2.pass(all, lane, signal);
    }
    assertImage(file.name, head);
    sink.expect(compressionOf(outer.head) ? declaredSize(outer.head) : fileSize);
    size = await writeRaw(all, 0, lane);
  });
  while (qcow2 && !qcow2.finished) {
    const reader = qcow2;
    context.log('Reading the image again: some of its data lies before its tables. `qemu-img convert` avoids this');
    const again = await readOnce(file, context, (body, signal) => reader.pass(unpacked(body, signal), lane, signal));
    if (again !== digest) throw new Error(`${file.name} changed while it was read, from ${digest} to ${again}`);
  }
  await lane.end();
  return { size, digest };
}
