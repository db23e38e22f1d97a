import type { Checksum } from '../../../src/protocol/image.ts';
import { Digests } from './checksum.ts';
import { decompress } from './decompress.ts';
import { compressionOf, isQcow2, otherFormatOf, peek } from './format.ts';
import { parseHeader } from './qcow2/header.ts';
import { Qcow2Reader } from './qcow2/reader.ts';
import type { DecodedImage, ImageSink } from './sink.ts';
import { declaredSize } from './zstd.ts';

export interface ImageFile {
  /** The name in messages. */
  name: string;
  expected?: Checksum;
  /** Reads the file from its start. The signal ends the reading. */
  open(signal: AbortSignal): Promise<{ size?: number; body: AsyncIterable<Buffer> }>;
}

export interface DecodeContext {
  signal: AbortSignal;
  log(line: string): void;
  /** In bytes of the file. */
  progress(bytes: number, totalBytes?: number): void;
}

interface Content {
  head: Buffer;
  all: AsyncIterable<Buffer>;
  /** It is at least this long. */
  knownSize: number;
  signal: AbortSignal;
}

/** Reads the file once from end to end, lends its decompressed content to `use`, and returns its digest. */
async function readOnce(
  file: ImageFile,
  context: DecodeContext,
  use: (content: Content) => Promise<void>,
): Promise<string> {
  const done = new AbortController();
  const signal = AbortSignal.any([context.signal, done.signal]);
  try {
    const { size, body } = await file.open(signal);
    const digests = new Digests(file.expected);
    async function* counted(): AsyncGenerator<Buffer> {
      let bytes = 0;
      for await (const data of body) {
        digests.update(data);
        bytes += data.length;
        context.progress(bytes, size);
        yield data;
      }
    }
    const outer = await peek(counted());
    const compression = compressionOf(outer.head);
    const content = compression ? await peek(decompress(compression, outer.all, signal)) : outer;
    await use({ ...content, knownSize: compression ? declaredSize(outer.head) : (size ?? 0), signal });
    return digests.verify(file.name);
  } finally {
    done.abort();
  }
}

/** Streams an image file of any known format into `sink`, and verifies it. */
export async function decodeImage(file: ImageFile, sink: ImageSink, context: DecodeContext): Promise<DecodedImage> {
  const lane = sink.lane();
  let size = 0;
  let qcow2: Qcow2Reader | undefined;
  const digest = await readOnce(file, context, async ({ head, all, knownSize, signal }) => {
    if (isQcow2(head)) {
      const header = parseHeader(head);
      size = header.size;
      sink.expect(size);
      qcow2 = new Qcow2Reader(header);
      return qcow2.pass(all, lane, signal);
    }
    const other = head.length ? otherFormatOf(head) : 'empty';
    if (other) throw new Error(`${file.name} is ${other}, not a disk image. Give a raw or qcow2 image`);
    sink.expect(knownSize);
    for await (const data of all) {
      await lane.write(size, data);
      size += data.length;
    }
  });
  while (qcow2 && !qcow2.finished) {
    const reader = qcow2;
    context.log('Reading the image again: some of its data lies before its tables. `qemu-img convert` avoids this');
    const again = await readOnce(file, context, ({ all, signal }) => reader.pass(all, lane, signal));
    if (again !== digest) throw new Error(`${file.name} changed while it was read, from ${digest} to ${again}`);
  }
  await lane.end();
  return { size, digest };
}
