import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hasSmallBlocks } from '../../src/imaging/xz/blocks.ts';
import { writeImageTo } from '../support/image-action.ts';
import {
  compressed,
  dirtyDisk,
  expectOnDisk,
  expectUnbootable,
  expectUntouched,
  holds,
  loopDevice,
  MiB,
  partitionedImage,
  sampleImage,
  scratchFile,
  sha256,
  tool,
} from '../support/image-files.ts';
import { serveFiles } from '../support/image-server.ts';

const image = sampleImage();
// Nearly all zeros, so that it looks like the blocks that are skipped.
image[14 * MiB + 5] = 1;

function inBlocks(data, ...options) {
  const file = tool('xz', ['-0', '-T2', '--block-size=1MiB', ...options, '-c'], data);
  expect(hasSmallBlocks(file)).toBe(true);
  return file;
}
const file = inBlocks(image);
const urlOf = async (route) => `${(await serveFiles({ '/os.xz': route })).url}/os.xz`;

test.each(['none', 'crc32', 'crc64', 'sha256'])('blocks with the check %s', async (check) => {
  const served = inBlocks(image, `--check=${check}`);
  const disk = dirtyDisk(20 * MiB);
  expect(await writeImageTo(disk, { image: await urlOf(served) })).toEqual({ digest: sha256(served) });
  expectOnDisk(disk, image);
});

test('blocks that end inside a sector, on a 4Kn device', async () => {
  const text = Buffer.alloc(8 * MiB, 'no zeros ');
  const disk = dirtyDisk(10 * MiB);
  const served = inBlocks(text, '--block-size=1100001');
  await writeImageTo(loopDevice(disk, '--sector-size=4096'), { image: await urlOf(served) });
  expectOnDisk(disk, text);
});

test('further streams, with padding, in blocks or not', async () => {
  const disk = dirtyDisk(48 * MiB);
  const served = Buffer.concat([file, Buffer.alloc(8), file, compressed('xz', image)]);
  await writeImageTo(disk, { image: await urlOf(served) });
  expectOnDisk(disk, Buffer.concat([image, image, image]));
});

const blocks = String(tool('xz', ['--robot', '-lvv', scratchFile(file)]))
  .split('\n')
  .filter((line) => line.startsWith('block'))
  .map((line) => Number(line.split('\t')[4]));
const flipped = (at) => Buffer.from(file).fill(file[at] ^ 1, at, at + 1);

test.each([
  ['cut inside a block', () => file.subarray(0, blocks[11] + 1000)],
  ['cut between blocks', () => file.subarray(0, blocks[12])],
  ['cut inside its footer', () => file.subarray(0, -1)],
  ['without one of its blocks', () => Buffer.concat([file.subarray(0, blocks[7]), file.subarray(blocks[8])])],
  ['with a damaged block', () => flipped(blocks[11] + 1000)],
  ['with a damaged block of zeros', () => flipped(blocks[9] - 1)],
  ['with a damaged block header', () => flipped(blocks[4] + 3)],
  ['with other bytes after it', () => Buffer.concat([file, Buffer.from('something else')])],
])('a file %s never boots', async (_, served) => {
  const disk = dirtyDisk(20 * MiB);
  await expect(writeImageTo(disk, { image: await urlOf(served()) })).rejects.toThrow('truncated or corrupt');
  expect(holds(disk, 'boot code')).toBe(false);
});

test('a disk that does not suit the partition table is refused before any block is written', async () => {
  const disk = dirtyDisk(20 * MiB);
  const url = await urlOf(inBlocks(partitionedImage()));
  await expect(writeImageTo(`${disk},sectorSize=4096`, { image: url })).rejects.toThrow('4Kn');
  expectUntouched(disk);
});

test('a cancel while the download stalls', async () => {
  const disk = dirtyDisk(20 * MiB);
  const cancel = new AbortController();
  const url = await urlOf((_, response) => response.write(file.subarray(0, blocks[11] + 1000)));
  const writing = writeImageTo(disk, { image: url }, { signal: cancel.signal });
  await expect.poll(() => readFileSync(disk)[0]).toBe(0);
  cancel.abort(new Error('cancelled'));
  await expect(writing).rejects.toThrow('cancelled');
  expectUnbootable(disk);
});
