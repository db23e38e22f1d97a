import { decompress } from '../compression/decompress.ts';
import { compressionOf } from '../format.ts';

// An initramfs is a row of cpio archives, of which the last is usually compressed (the kernel's buffer-format.rst).

const HEADER_BYTES = 110;
const MAX_NAME_BYTES = 4096;

/** Takes exact lengths from a stream whose buffers may be reused. */
class Reader {
  private pending: Buffer = Buffer.alloc(0);

  constructor(private readonly source: AsyncIterator<Buffer>) {}

  /** Shorter only at the end of the stream. */
  async peek(length: number): Promise<Buffer> {
    while (this.pending.length < length) {
      const kept = Buffer.from(this.pending);
      const next = await this.source.next();
      this.pending = next.done ? kept : kept.length > 0 ? Buffer.concat([kept, next.value]) : next.value;
      if (next.done) break;
    }
    return this.pending.subarray(0, length);
  }

  async skip(length: number): Promise<void> {
    for (let left = length; left > 0; ) {
      if ((await this.peek(1)).length === 0) throw new Error('it is truncated');
      const step = Math.min(left, this.pending.length);
      this.pending = this.pending.subarray(step);
      left -= step;
    }
  }

  async *rest(): AsyncGenerator<Buffer> {
    yield this.pending;
    yield* { [Symbol.asyncIterator]: () => this.source };
  }
}

const padded = (length: number): number => (length + 3) & ~3;

async function* pathsIn(stream: AsyncGenerator<Buffer>, signal?: AbortSignal): AsyncGenerator<string> {
  const reader = new Reader(stream);
  try {
    for (let head = await reader.peek(HEADER_BYTES); head.length > 0; head = await reader.peek(HEADER_BYTES)) {
      if (head[0] === 0) {
        const data = head.findIndex((byte) => byte !== 0);
        await reader.skip(data < 0 ? head.length : data);
        continue;
      }
      const compression = compressionOf(head);
      // Without a signal this is the unpacked part, in which the kernel too allows no second compression.
      if (compression && signal) return yield* pathsIn(decompress(compression, reader.rest(), signal));
      const [, size = '', nameSize = ''] =
        /^07070[12].{48}([\da-f]{8}).{32}([\da-f]{8}).{8}$/i.exec(head.toString('latin1')) ?? [];
      const nameEnd = HEADER_BYTES + Number.parseInt(nameSize, 16);
      if (!(nameEnd < MAX_NAME_BYTES)) throw new Error('its format or compression is unknown');
      yield (await reader.peek(nameEnd)).toString('utf8', HEADER_BYTES, nameEnd - 1);
      await reader.skip(padded(nameEnd) + Math.ceil(Number.parseInt(size, 16) / 4) * 4);
    }
  } finally {
    await stream.return(undefined);
  }
}

/** The paths of the kernel modules in an initramfs. */
export async function modulesInInitramfs(file: AsyncGenerator<Buffer>, signal: AbortSignal): Promise<string[]> {
  const modules: string[] = [];
  for await (const path of pathsIn(file, signal)) {
    if (/(squash|squashfs|erofs)-root\.img$/.test(path)) throw new Error('its files are in a filesystem of their own');
    if (/\.ko(\.\w+)?$/.test(path)) modules.push(path);
  }
  return modules;
}
