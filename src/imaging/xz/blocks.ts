import { MiB } from '../../contract/protocol/scalars.ts';
import { decompress } from '../compression/decompress.ts';
import { type Frame, writeFramesInParallel } from '../compression/frames.ts';
import { peekContent } from '../not-an-image.ts';
import type { ImageSink } from '../sink.ts';
import { isZeros } from '../slabs.ts';
import { Queue } from '../streams/queue.ts';
import { Window } from '../streams/window.ts';
import {
  type BlockSizes,
  blockHeaderBytes,
  blockSizes,
  STREAM_HEADER_BYTES,
  streamEnd,
  withSmallDictionary,
} from './container.ts';

const PROCESSES = 2;
/** A process's dictionary is no larger than its block, which has 24 MiB at xz's default level. */
const MAX_BLOCK_BYTES = 32 * MiB;
const PAGE = 64 * 1024;
/** The second process can start only once the rest of the first one's block is buffered in these pages. */
const PAGES = (12 * MiB) / PAGE;
const PADDING = Buffer.alloc(PAGE);

const damaged = (detail: string): Error => new Error(`The xz data is truncated or corrupt (${detail})`);

/** Whether a file that starts with `head` has blocks of a size that suits parallel decompression. */
export function hasSmallBlocks(head: Buffer): boolean {
  const { size = 0 } = blockSizes(head, head.subarray(STREAM_HEADER_BYTES)) ?? {};
  return size >= MiB && size <= MAX_BLOCK_BYTES;
}

/** Decompresses the start of a file. The result is empty if `head` is too short for that. */
export async function contentHead(head: Buffer, signal: AbortSignal): Promise<Buffer> {
  const output = await peekContent(decompress('xz', [head], signal)).catch(() => undefined);
  for await (const _ of output?.all ?? []) break;
  return output?.head ?? Buffer.alloc(0);
}

/** Cuts an xz file into streams of one block each. */
class Splitter {
  size = 0;
  private position = 0;
  private readonly window: Window;
  private readonly pages: Queue<Buffer>;
  private zeroBlock?: Buffer;

  constructor(
    file: AsyncIterable<Buffer>,
    private readonly frames: Queue<Frame>,
    private readonly signal: AbortSignal,
  ) {
    this.window = new Window(file, 2 * PAGE);
    this.pages = new Queue(signal);
    for (let count = 0; count < PAGES; count++) this.pages.put(Buffer.allocUnsafeSlow(PAGE));
  }

  /** Returns what is left of the file, if a later stream in it does not state the sizes of its blocks. */
  async split(): Promise<AsyncIterable<Buffer> | undefined> {
    for (;;) {
      // Streams may be concatenated, with zeros between them.
      while ((await this.peek(4)).equals(Buffer.alloc(4))) this.position += 4;
      const head = await this.peek(PAGE);
      if (head.length === 0) return undefined;
      if (!hasSmallBlocks(head)) return this.window.rest(this.position);
      await this.splitStream();
    }
  }

  private async splitStream(): Promise<void> {
    const header = Buffer.from(await this.read(STREAM_HEADER_BYTES));
    const blocks: BlockSizes[] = [];
    for (let [first] = await this.peek(1); first; [first] = await this.peek(1)) {
      const block = blockSizes(header, await this.peek(blockHeaderBytes(first)));
      if (!block) throw damaged(`no block header at byte ${this.position}`);
      blocks.push(block);
      if (block.size > 0 && !(await this.holdsZeros(header, block))) await this.send(header, block);
      else this.position += block.length;
      this.size += block.size;
    }
    const end = streamEnd(header, blocks);
    for (let at = 0; at < end.length; at += PAGE) {
      const expected = end.subarray(at, at + PAGE);
      if (!expected.equals(await this.read(expected.length))) throw damaged('its index does not match its blocks');
    }
  }

  /** The blocks of an image's free space are all alike, so only the first needs decompressing. */
  private async holdsZeros(header: Buffer, block: BlockSizes): Promise<boolean> {
    if (block.length > Math.min(PAGE, block.size / 1000)) return false;
    const bytes = Buffer.from(await this.peek(block.length));
    if (this.zeroBlock?.equals(bytes)) return true;
    const stream = [header, withSmallDictionary(bytes), streamEnd(header, [block])];
    try {
      for await (const data of decompress('xz', stream, this.signal)) if (!isZeros(data)) return false;
    } catch {
      // Treat it as an ordinary block: if it is really damaged, that is reported then.
      return false;
    }
    this.zeroBlock = bytes;
    return true;
  }

  private async send(header: Buffer, block: BlockSizes): Promise<void> {
    const { pages } = this;
    const filled = new Queue<{ page: Buffer; length: number }>(this.signal);
    async function* parts(): AsyncGenerator<Buffer> {
      yield header;
      for (let next = await filled.take(); next; next = await filled.take()) {
        yield next.page.subarray(0, next.length);
        pages.put(next.page);
      }
      yield streamEnd(header, [block]);
      // xz waits until its input buffer is full. Padding makes it finish this block, which another may be waiting for.
      yield PADDING;
    }
    this.frames.put({ parts: parts(), extents: [[this.size, block.size]] });
    for (let left = block.length; left > 0; left -= PAGE) {
      const page = (await pages.take()) as Buffer;
      filled.put({ page, length: (await this.read(Math.min(left, PAGE))).copy(page) });
    }
    filled.end();
  }

  private peek(length: number): Promise<Buffer> {
    return this.window.read(this.position, length);
  }

  private async read(length: number): Promise<Buffer> {
    const data = await this.peek(length);
    if (data.length < length) throw damaged('it ends too early');
    this.position += length;
    return data;
  }
}

/**
 * Decompresses a raw image's blocks in parallel, and writes each directly to its offset. This takes 35 MB; `xz -T2`
 * takes 150 MB, because it keeps its output in order. Returns the size so far, and any part of the file that cannot be
 * split.
 */
export async function writeBlocks(
  file: AsyncIterable<Buffer>,
  sink: ImageSink,
  caller: AbortSignal,
): Promise<{ size: number; rest?: AsyncIterable<Buffer> }> {
  const failed = new AbortController();
  const signal = AbortSignal.any([caller, failed.signal]);
  const queue = new Queue<Frame>(signal);
  const splitter = new Splitter(file, queue, signal);
  const splitting = splitter.split();
  splitting.then(
    () => queue.end(),
    (error) => failed.abort(error),
  );
  const frames = async function* (stop: AbortSignal): AsyncGenerator<Frame> {
    stop.addEventListener('abort', () => failed.abort(stop.reason));
    for (let frame = await queue.take(); frame; frame = await queue.take()) yield frame;
  };
  await writeFramesInParallel('xz', frames, PROCESSES, sink, signal);
  return { rest: await splitting, size: splitter.size };
}
