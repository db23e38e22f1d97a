import { promisify } from 'node:util';
import { inflateRaw } from 'node:zlib';
import { MiB } from '../../contract/protocol/scalars.ts';
import { type Frame, writeFrames } from '../compression/frames.ts';
import { firstFrame, storedFrame } from '../compression/zstd.ts';
import type { Lane } from '../sink.ts';
import { countGarbage } from '../streams/garbage.ts';
import { Window } from '../streams/window.ts';
import { corrupt, type Qcow2Header } from './header.ts';
import { l1Pieces, l2Pieces, MAX_RUN_BYTES, type Piece, rootPieces } from './tables.ts';

/** About 80 MB of heap. An image that `qemu-img convert` wrote needs some thousands. */
const MAX_PIECES = 1_000_000;
/** Enough clusters at once to keep zlib's threads busy. */
const INFLATING_BYTES = MiB;

type Content = AsyncIterable<{ piece: Piece; data: Buffer }>;

const inflate = promisify(inflateRaw);
const lastFirst = (a: Piece, b: Piece): number => b.position - a.position;

const endsBefore = ({ position, length }: Piece): Error =>
  corrupt(`it ends before byte ${position + length}, which its tables point to`);

/** Plain data, in the parts in which it arrives. */
async function* uncopied(piece: Piece, window: Window): Content {
  for (let done = 0; done < piece.length; ) {
    const data = await window.take(piece.position + done, piece.length - done);
    if (data.length === 0) throw endsBefore(piece);
    yield { piece: { ...piece, position: piece.position + done, offset: piece.offset + done }, data };
    done += data.length;
  }
}

/**
 * Reads a qcow2 image as a stream, so it needs no temporary file, no range requests and no second download for the
 * checksum. `qemu-img convert` puts each table before its data, and then one pass is enough. Data that comes before its
 * table is read in a later pass. With two levels of tables there are at most three passes.
 */
export class Qcow2Reader {
  private missed: Piece[];

  constructor(private readonly header: Qcow2Header) {
    this.missed = rootPieces(header);
  }

  get finished(): boolean {
    return this.missed.length === 0;
  }

  /** Reads the file from its start, and writes all the data whose place on the disk is known in time. */
  async pass(file: AsyncIterable<Buffer>, lane: Lane, signal: AbortSignal): Promise<void> {
    const content = this.content(file);
    // A compressed cluster is always whole, even where the disk ends inside it.
    const write: Lane['write'] = (offset, data) =>
      lane.write(offset, data.subarray(0, Math.max(0, this.header.size - offset)));
    if (this.header.compression === 'zstd') await writeFrames('zstd', this.frames(content), write, signal);
    else await this.writeDeflated(content, write);
  }

  private async *content(file: AsyncIterable<Buffer>): Content {
    const { header } = this;
    // QEMU goes on filling a half-used cluster with compressed data after it has started a new table.
    const window = new Window(file, Math.max(2 * MAX_RUN_BYTES, 6 * header.clusterSize));
    const wanted = this.missed.sort(lastFirst);
    this.missed = [];
    let hasCompressed = false;
    for (let piece = wanted.pop(); piece; piece = wanted.pop()) {
      if (window.hasPassed(piece.position)) {
        this.missed.push(piece);
        continue;
      }
      hasCompressed ||= piece.kind === 'compressed';
      const isShared = (wanted.at(-1)?.position ?? Number.POSITIVE_INFINITY) < piece.position + piece.length;
      if (piece.kind === 'data' && !hasCompressed && !isShared) {
        yield* uncopied(piece, window);
        continue;
      }
      const data = await window.read(piece.position, piece.length);
      if (data.length < (piece.kind === 'compressed' ? 1 : piece.length)) throw endsBefore(piece);
      if (piece.kind === 'data' || piece.kind === 'compressed') {
        yield { piece, data };
        continue;
      }
      const found = (piece.kind === 'l1' ? l1Pieces : l2Pieces)(data, piece.offset, header).sort(lastFirst);
      const inOrder = (found[0]?.position ?? 0) <= (wanted.at(-1)?.position ?? Number.POSITIVE_INFINITY);
      for (const next of found) wanted.push(next);
      if (!inOrder) wanted.sort(lastFirst);
      if (wanted.length + this.missed.length > MAX_PIECES) {
        throw new Error('The qcow2 image is too scattered to stream. Rewrite it with `qemu-img convert -O qcow2`');
      }
    }
    await window.drain();
  }

  private async *frames(content: Content): AsyncGenerator<Frame> {
    for await (const { piece, data } of content) {
      const plain = piece.kind === 'data';
      const frame = plain ? storedFrame(data) : firstFrame(data);
      if (!frame) throw corrupt(`the cluster at byte ${piece.position} is not a zstd frame`);
      yield { parts: [frame], extents: [[piece.offset, plain ? data.length : this.header.clusterSize]] };
    }
  }

  private async writeDeflated(content: Content, write: Lane['write']): Promise<void> {
    const { clusterSize } = this.header;
    // One spare byte keeps zlib from allocating a second buffer just to find the end of the data.
    const options = { chunkSize: clusterSize + 1, maxOutputLength: clusterSize };
    const queue: { piece: Piece; cluster: Promise<Buffer | undefined> }[] = [];
    const writeDownTo = async (length: number): Promise<void> => {
      for (const { piece, cluster } of queue.splice(0, Math.max(0, queue.length - length))) {
        const data = await cluster;
        if (data?.length !== clusterSize) throw corrupt(`the cluster at byte ${piece.position} does not inflate`);
        await write(piece.offset, data);
        countGarbage(clusterSize);
      }
    };
    for await (const { piece, data } of content) {
      if (piece.kind === 'data') {
        await writeDownTo(0);
        await write(piece.offset, data);
      } else {
        queue.push({ piece, cluster: inflate(Buffer.from(data), options).catch(() => undefined) });
        await writeDownTo(Math.min(16, Math.ceil(INFLATING_BYTES / clusterSize)));
      }
    }
    await writeDownTo(0);
  }
}
