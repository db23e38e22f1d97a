import { randomBytes } from 'node:crypto';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { decompress } from '../../src/imaging/compression/decompress.ts';
import { writeZstdFrames } from '../../src/imaging/compression/whole-frames.ts';
import * as native from '../../src/imaging/native/libzstd.ts';
import { mappedDisks } from '../../worker-agent/src/disk/mapped-disks.ts';
import { DiskWriter } from '../../worker-agent/src/image/disk-writer.ts';
import {
  compressed,
  dirtyDisk,
  expectBytes,
  expectOnDisk,
  expectUntouched,
  holds,
  loopDevice,
  MiB,
  partitionedImage,
} from '../support/image-files.ts';

const never = new AbortController().signal;

async function unpack(parts, signal = never) {
  const content = [];
  for await (const data of decompress('zstd', parts, signal)) content.push(Buffer.from(data));
  return Buffer.concat(content);
}

const image = Buffer.alloc(12 * MiB);
const EXTENTS = [
  [[0, MiB]],
  [[MiB, 3 * MiB]],
  // Long and short, on sector boundaries and off them.
  [
    [5 * MiB, MiB],
    [6 * MiB + 4096, 100],
    [7 * MiB, MiB],
  ],
  [[6 * MiB + 4196, 600_000]],
  [[9 * MiB + 512, MiB]],
  [[11 * MiB, MiB]],
];
for (const [offset, length] of EXTENTS.flat()) image.fill(randomBytes(9973), offset, offset + length);
image.fill('boot code ', 0, 4096);
const frameOf = (extents, from = image) => ({
  data: compressed('zstd', Buffer.concat(extents.map(([offset, length]) => from.subarray(offset, offset + length)))),
  extents,
});
const [head, ...others] = EXTENTS.map((extents) => frameOf(extents));

async function write(path, frames, signal = never) {
  const [disk] = await mappedDisks([`/dev/sda=${path}`]).list();
  const writer = await DiskWriter.open(disk, signal, () => {});
  async function* source() {
    yield* frames;
  }
  try {
    await writeZstdFrames(source(), writer, signal);
    await writer.commit(image.length);
  } finally {
    await writer.close();
  }
}

async function* thenSilence(items, fallSilent = () => {}) {
  yield* items;
  fallSilent();
  await new Promise(() => {});
}

test('libzstd is found', async () => {
  expect(await native.loadLibzstd()).toBeDefined();
});

describe.each(['libzstd', 'the program'])('with %s', (way) => {
  beforeEach(() => {
    if (way === 'the program') vi.spyOn(native, 'loadLibzstd').mockResolvedValue(undefined);
  });
  afterEach(() => void vi.restoreAllMocks());

  // The first ends just where an output buffer does, and the second is more than the input buffer holds.
  const contents = [Buffer.alloc(4 * MiB), randomBytes(3 * MiB), Buffer.of(), Buffer.from('end')];
  const skippable = Buffer.from('502a4d1803000000616263', 'hex');
  const file = Buffer.concat([skippable, ...contents.map((content) => compressed('zstd', content)), skippable]);

  test('a stream of frames may be cut anywhere, and its buffer reused', async () => {
    const cuts = fc.array(
      fc.oneof(
        fc.nat(300),
        fc.nat(file.length),
        fc.nat(60).map((back) => file.length - back),
      ),
    );
    await fc.assert(
      fc.asyncProperty(cuts, async (ends) => {
        async function* parts() {
          const buffer = Buffer.alloc(file.length);
          let start = 0;
          for (const end of [...ends.toSorted((a, b) => a - b), file.length]) {
            yield buffer.subarray(0, file.copy(buffer, 0, start, end));
            start = end;
            await turn();
          }
        }
        expectBytes(await unpack(parts()), Buffer.concat(contents));
      }),
      { numRuns: 8 },
    );
  });

  test('a stream may not end inside a frame, or go on with something else', async () => {
    await expect(unpack([file.subarray(0, MiB)])).rejects.toThrow('truncated or corrupt');
    await expect(unpack([file, Buffer.from('something else')])).rejects.toThrow('truncated or corrupt');
  });

  test('a cancel ends a stream that waits for input', async () => {
    await expect(unpack(thenSilence([file]), AbortSignal.timeout(100))).rejects.toThrow('timeout');
  });

  test.each([512, 4096])('whole frames reach a dirty disk of %i-byte sectors in any order, unchanged', async (size) => {
    const disk = dirtyDisk(13 * MiB);
    const frames = [head, ...others.toReversed()];
    const before = Buffer.concat(frames.map(({ data }) => data));
    await write(loopDevice(disk, `--sector-size=${size}`), frames);
    expectOnDisk(disk, image);
    expectBytes(Buffer.concat(frames.map(({ data }) => data)), before);
  });

  test.each([
    ['holds more than it should', { ...others[0], extents: [[MiB, 2 * MiB]] }],
    ['holds less than it should', { ...others[0], extents: [[MiB, 4 * MiB]] }],
    ['truncated or corrupt', { ...others[0], data: others[0].data.subarray(0, -5) }],
    ['is too small', { ...others[0], extents: [[11 * MiB, 3 * MiB]] }],
  ])('a frame that fails with "%s" leaves no bootable disk', async (message, frame) => {
    const disk = dirtyDisk(13 * MiB);
    await expect(write(disk, [head, frame])).rejects.toThrow(message);
    expect(holds(disk, 'boot code')).toBe(false);
  });

  test('no frame is written before the head is found to suit the disk', async () => {
    const disk = dirtyDisk(13 * MiB);
    const frames = [frameOf([[0, MiB]], partitionedImage()), ...others];
    await expect(write(disk, frames)).rejects.toThrow('is too small');
    expectUntouched(disk);
  });

  test('a cancel does not wait for the next frame', async () => {
    const disk = dirtyDisk(13 * MiB);
    const cancel = new AbortController();
    const frames = thenSilence([head, ...others], () => setTimeout(() => cancel.abort(new Error('cancelled')), 50));
    await expect(write(disk, frames, cancel.signal)).rejects.toThrow('cancelled');
    expect(holds(disk, 'boot code')).toBe(false);
  });
});
