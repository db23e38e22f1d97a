import type { Checksum } from '../../../src/protocol/image.ts';
import { Digests } from './checksum.ts';
import { decompress } from './decompress.ts';
import { compressionOf, isQcow2, otherFormatOf, peek } from './format.ts';
import type { DecodedImage, ImageSink } from './sink.ts';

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

async function copyRaw(content: AsyncIterable<Buffer>, sink: ImageSink): Promise<number> {
  const lane = sink.lane();
  let size = 0;
  for await (const data of content) {
    await lane.write(size, data);
    size += data.length;
  }
  await lane.end();
  return size;
}

/** Streams an image file of any known format into `sink`, and verifies it. */
export async function decodeImage(file: ImageFile, sink: ImageSink, context: DecodeContext): Promise<DecodedImage> {
  const done = new AbortController();
  const signal = AbortSignal.any([context.signal, done.signal]);
  try {
    const { size: fileSize, body } = await file.open(signal);
    const digests = new Digests(file.expected);
    async function* counted(): AsyncGenerator<Buffer> {
      let bytes = 0;
      for await (const data of body) {
        digests.update(data);
        bytes += data.length;
        context.progress(bytes, fileSize);
        yield data;
      }
    }
    const outer = await peek(counted());
    const compression = compressionOf(outer.head);
    const { head, all } = compression ? await peek(decompress(compression, outer.all, signal)) : outer;
    const other = head.length ? (isQcow2(head) ? 'qcow2' : otherFormatOf(head)) : 'empty';
    if (other) throw new Error(`${file.name} is ${other}, not a disk image. Give a raw or qcow2 image`);
    if (!compression && fileSize) sink.expect(fileSize);
    const size = await copyRaw(all, sink);
    return { size, digest: digests.verify(file.name) };
  } finally {
    done.abort();
  }
}
