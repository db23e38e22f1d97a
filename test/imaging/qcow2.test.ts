import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { writeImageTo } from '../support/image-action.ts';
import {
  compressed,
  dirtyDisk,
  expectOnDisk,
  expectUnbootable,
  expectUntouched,
  MiB,
  sampleImage,
  scratchFile,
  sha256,
  tool,
  toQcow2,
} from '../support/image-files.ts';
import { sendFile, serveFiles } from '../support/image-server.ts';

const image = sampleImage();
const qemuIo = (path, ...commands) =>
  tool('qemu-io', ['-t', 'unsafe', ...commands.flatMap((command) => ['-c', command]), path]);

/** Checks that the disk gets what QEMU reads from the image, and returns how often the image was downloaded. */
async function expectSameAsQemu(path, served = readFileSync(path)) {
  const raw = scratchFile();
  tool('qemu-img', ['convert', '-f', 'qcow2', '-O', 'raw', path, raw]);
  const expected = readFileSync(raw);
  const disk = dirtyDisk(expected.length + MiB);
  const { url, requests } = await serveFiles({ '/os': served });
  expect(await writeImageTo(disk, { image: `${url}/os` })).toEqual({ digest: sha256(served) });
  expectOnDisk(disk, expected);
  return requests.length;
}

/** Growing it moves the L1 table behind the data. */
function resized() {
  const path = toQcow2(Buffer.concat([randomBytes(2 * MiB), Buffer.alloc(MiB)]), '-o', 'cluster_size=512');
  tool('qemu-img', ['resize', path, '40M']);
  return path;
}

test.each([
  '-c',
  '-c -o compression_type=zstd',
  '-c -o cluster_size=4096',
  '-c -o cluster_size=2M',
  '-c -o cluster_size=2M,compression_type=zstd',
  '-o compression_type=zstd',
  '-o compat=0.10',
  '-o cluster_size=4096',
  '-o preallocation=metadata',
])('what `qemu-img convert %s` writes takes one download', async (options) => {
  // The size is no multiple of a cluster.
  const raw = Buffer.concat([image, Buffer.alloc(1536, 'tail')]);
  expect(await expectSameAsQemu(toQcow2(raw, ...options.split(' ')))).toBe(1);
});

test('a qcow2 inside xz', async () => {
  const path = toQcow2(image);
  await expectSameAsQemu(path, compressed('xz', readFileSync(path)));
});

test('a snapshot is left out, and clusters marked as zeros hide their old data', async () => {
  const path = toQcow2(image);
  tool('qemu-img', ['snapshot', '-c', 'before', path]);
  qemuIo(path, 'write -P 7 8M 3M', 'write -z 4M 512k', 'write -z 9M 128k');
  await expectSameAsQemu(path);
});

test('data that lies before its tables takes another download', async () => {
  expect(await expectSameAsQemu(resized())).toBeGreaterThan(1);
});

test('an image that changes between two downloads is refused', async () => {
  const file = readFileSync(resized());
  const other = Buffer.from(file);
  other[400] ^= 1;
  const { url } = await serveFiles({
    '/os': (request, response, earlier) => sendFile(request, response, earlier ? other : file),
  });
  const disk = dirtyDisk(40 * MiB);
  await expect(writeImageTo(disk, { image: `${url}/os` })).rejects.toThrow('changed while it was read');
  expectUnbootable(disk);
});

test('any history of writes reads as QEMU reads it', async () => {
  const step = fc
    .tuple(fc.constantFrom('write -P 1', 'write -P 2', 'write -z', 'discard'), fc.nat(6000), fc.nat(2000))
    .map(([verb, offset, length]) => `${verb} ${offset}k ${length + 1}k`);
  const history = fc.array(step, { minLength: 3, maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(fc.constantFrom('512', '4k', '64k'), history, async (clusterSize, steps) => {
      const path = toQcow2(image.subarray(0, 8 * MiB), '-c', '-o', `cluster_size=${clusterSize}`);
      qemuIo(path, ...steps);
      expect(await expectSameAsQemu(path)).toBeLessThanOrEqual(3);
    }),
    { numRuns: 6 },
  );
});

test.each([
  ['needs a backing file', () => ['-b', scratchFile(image), '-F', 'raw']],
  ['has extended L2 entries', () => ['-o', 'extended_l2=on']],
  ['keeps its data in another file', () => ['-o', `data_file=${scratchFile()}`]],
  ['is encrypted', () => ['--object', 'secret,id=key,data=x', '-o', 'encrypt.format=aes,encrypt.key-secret=key']],
])('an image that %s is refused before any write', async (reason, options) => {
  const path = scratchFile();
  tool('qemu-img', ['create', '-f', 'qcow2', ...options(), path, '16M']);
  const { url } = await serveFiles({ '/os': readFileSync(path) });
  const disk = dirtyDisk(16 * MiB);
  await expect(writeImageTo(disk, { image: `${url}/os` })).rejects.toThrow(`The qcow2 image ${reason}`);
  expectUntouched(disk);
});

test.each(['zlib', 'zstd'])('a damaged %s cluster is an error', async (type) => {
  const file = readFileSync(toQcow2(Buffer.alloc(4 * MiB, 'text '), '-c', '-o', `compression_type=${type}`));
  const { url } = await serveFiles({ '/os': file.fill(0xff, 5 * 65_536 + 1000) });
  await expect(writeImageTo(dirtyDisk(4 * MiB), { image: `${url}/os` })).rejects.toThrow('truncated or corrupt');
});
