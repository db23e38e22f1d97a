import { createHash, randomBytes } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { writeImageTo } from '../../support/image-action.ts';
import {
  compressed,
  dirtyDisk,
  expectBytes,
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
  toQcow2,
} from '../../support/image-files.ts';
import { sendFile, serveFiles } from '../../support/image-server.ts';
import { AGENT, launch } from '../../support/processes.ts';

const image = sampleImage();
const gpt = partitionedImage();
const COMPRESSORS = ['gzip', 'xz', 'zstd', 'bzip2'];
const files = {
  raw: image,
  ...Object.fromEntries(COMPRESSORS.map((program) => [program, compressed(program, image)])),
  qcow2: readFileSync(toQcow2(image)),
};
const urlOf = async (route) => `${(await serveFiles({ '/os.img': route })).url}/os.img`;
const tableOf = (disk) => JSON.parse(tool('sfdisk', ['--json', disk])).partitiontable;

/** Leaves only these programs on the PATH. */
function onlyPrograms(...programs) {
  const directory = scratchFile();
  mkdirSync(directory);
  for (const name of programs) symlinkSync(String(tool('which', [name])).trim(), `${directory}/${name}`);
  vi.stubEnv('PATH', directory);
  onTestFinished(() => vi.unstubAllEnvs());
}

describe('formats, known by content', () => {
  test.each(Object.keys(files))('%s reads back exactly from a dirty disk', async (format) => {
    const disk = dirtyDisk(20 * MiB);
    const file = files[format];
    const progress = vi.fn();
    const outputs = await writeImageTo(disk, { image: await urlOf(file), checksum: sha256(file) }, { progress });
    expect(outputs).toEqual({ digest: sha256(file) });
    expect(progress).toHaveBeenLastCalledWith(file.length, file.length);
    expectOnDisk(disk, image);
  });

  test.each(COMPRESSORS)('%s streams that were concatenated are all written', async (format) => {
    const disk = dirtyDisk(32 * MiB);
    await writeImageTo(disk, { image: await urlOf(Buffer.concat([files[format], files[format]])) });
    expectOnDisk(disk, Buffer.concat([image, image]));
  });

  test.each([1, 513, MiB - 1, MiB, MiB + 1])('an image of %i bytes', async (size) => {
    const disk = dirtyDisk(2 * MiB);
    const odd = Buffer.alloc(size, 'odd');
    await writeImageTo(disk, { image: await urlOf(odd), checksum: '' });
    expectBytes(readFileSync(disk).subarray(0, size), odd);
  });

  test('plain gzip stands in for igzip', async () => {
    const disk = dirtyDisk(20 * MiB);
    onlyPrograms('gzip');
    await writeImageTo(disk, { image: await urlOf(files.gzip) });
    expectOnDisk(disk, image);
  });

  test('zstd needs no program, unless its window might take all the memory', async () => {
    const long = tool('zstd', ['-1', '--long=26', '-c'], image);
    const [disk, other] = [dirtyDisk(20 * MiB), dirtyDisk(20 * MiB)];
    await writeImageTo(other, { image: await urlOf(long) });
    expectOnDisk(other, image);
    onlyPrograms();
    await writeImageTo(disk, { image: await urlOf(files.zstd) });
    expectOnDisk(disk, image);
    await expect(writeImageTo(disk, { image: await urlOf(long) })).rejects.toThrow('zstd, which is not installed');
  });

  test.each([
    ['leaves zeros to fallocate', ['zstd', 'fallocate'], false],
    ['writes zeros itself if it must', ['zstd'], true],
  ])('an agent without koffi runs zstd, and %s', async (_, programs, isFull) => {
    const [agent, disk] = [`${scratchFile()}.cjs`, dirtyDisk(16 * MiB)];
    copyFileSync(AGENT, agent);
    const args = ['run', 'write-image', `--disk=/dev/sda=${disk}`, `--with=image=${await urlOf(files.zstd)}`];
    onlyPrograms(...programs);
    const ended = await launch(agent, args, { env: { PATH: process.env.PATH } }).exited;
    expect(ended).toMatchObject({ code: 0, stdout: `digest=${sha256(files.zstd)}\n` });
    expectOnDisk(disk, image);
    expect(statSync(disk).blocks * 512 >= 16 * MiB).toBe(isFull);
  });

  test('a missing decompressor is named', async () => {
    const disk = dirtyDisk(20 * MiB);
    onlyPrograms();
    await expect(writeImageTo(disk, { image: await urlOf(files.xz) })).rejects.toThrow('xz, which is not installed');
    expectUntouched(disk);
  });

  test('a long run of zeros is left to the device', async () => {
    const disk = dirtyDisk(16 * MiB);
    await writeImageTo(disk, { image: await urlOf(files.zstd) });
    expect(statSync(disk).blocks * 512).toBeLessThan(8 * MiB);
  });

  test.each(['zstd', 'qcow2'])('%s reads back from a dirty block device', async (format) => {
    const disk = dirtyDisk(20 * MiB);
    const device = loopDevice(disk);
    await writeImageTo(device, { image: await urlOf(files[format]) });
    expectOnDisk(disk, image);
  });
});

describe('a bad image never boots', () => {
  test('a wrong checksum names the expected and the actual digest', async () => {
    const disk = dirtyDisk(20 * MiB);
    const checksum = sha256('another file');
    const willWrite = vi.fn(() => expectUntouched(disk));
    await expect(writeImageTo(disk, { image: await urlOf(files.zstd), checksum }, { willWrite })).rejects.toThrow(
      `expected ${checksum}, actual ${sha256(files.zstd)}`,
    );
    expect(willWrite).toHaveBeenCalledOnce();
    expectUnbootable(disk);
  });

  test.each([...COMPRESSORS, 'qcow2'])('%s that is truncated on the server, with no checksum', async (format) => {
    const disk = dirtyDisk(20 * MiB);
    const cut = files[format].subarray(0, -3);
    await expect(writeImageTo(disk, { image: await urlOf(cut) })).rejects.toThrow('truncated or corrupt');
    expect(holds(disk, 'boot code')).toBe(false);
  });

  test.each(COMPRESSORS)('%s with a flipped byte, with no checksum', async (format) => {
    const disk = dirtyDisk(20 * MiB);
    const damaged = Buffer.from(files[format]);
    damaged[damaged.length - 100_000] ^= 0x10;
    await expect(writeImageTo(disk, { image: await urlOf(damaged) })).rejects.toThrow('truncated or corrupt');
    expect(holds(disk, 'boot code')).toBe(false);
  });

  test('a truncated raw image is given away by its partition table', async () => {
    const disk = dirtyDisk(20 * MiB);
    await expect(writeImageTo(disk, { image: await urlOf(gpt.subarray(0, 9 * MiB)) })).rejects.toThrow('is truncated');
    expectUnbootable(disk);
  });

  test.each(['raw', 'zstd'])('a %s download that is cut for good', async (format) => {
    const disk = dirtyDisk(20 * MiB);
    const file = files[format];
    let first: ServerResponse | undefined;
    const url = await urlOf((_, response) => {
      if (first) response.writeHead(404).end();
      else response.writeHead(200, { 'content-length': file.length }).write(file.subarray(0, -1000));
      first ??= response;
    });
    const writing = writeImageTo(disk, { image: url });
    // A cut before the first write would leave the disk untouched.
    await expect.poll(() => holds(disk, 'a file system')).toBe(true);
    first?.destroy();
    await expect(writing).rejects.toThrow(/Cannot download .*404.* after /);
    expectUnbootable(disk);
  });

  test.each(['raw', 'zstd', 'qcow2'])('a cancel in the middle of a %s download', async (format) => {
    const disk = dirtyDisk(20 * MiB);
    const cancel = new AbortController();
    let connected = true;
    const url = await urlOf((_, response) =>
      response.on('close', () => (connected = false)).write(files[format].subarray(0, -1000)),
    );
    const writing = writeImageTo(disk, { image: url }, { signal: cancel.signal });
    await expect.poll(() => holds(disk, 'a file system')).toBe(true);
    cancel.abort(new Error('cancelled'));
    await expect(writing).rejects.toThrow('cancelled');
    await expect.poll(() => connected).toBe(false);
    expectUnbootable(disk);
  });

  test('a write error on the device', async () => {
    const small = scratchFile();
    mkdirSync(small);
    tool('mount', ['-t', 'tmpfs', '-o', 'size=2m', 'tmpfs', small]);
    onTestFinished(() => tool('umount', ['--lazy', small]));
    tool('truncate', ['-s', '20M', `${small}/disk`]);
    const device = loopDevice(`${small}/disk`);
    await expect(writeImageTo(device, { image: await urlOf(image) })).rejects.toThrow(/Cannot write to .* at byte/);
    expectUnbootable(`${small}/disk`);
  });
});

test('two 503s and a transfer cut halfway are overcome', async () => {
  const disk = dirtyDisk(20 * MiB);
  const file = files.zstd;
  const url = await urlOf((request, response, earlier) => {
    if (earlier < 2) response.writeHead(503).end();
    else sendFile(request, response, file, { cutAfter: earlier === 2 ? file.length >> 1 : undefined });
  });
  expect(await writeImageTo(disk, { image: url, checksum: sha256(file) })).toEqual({ digest: sha256(file) });
  expectOnDisk(disk, image);
});

test.each(['utf8', 'utf16le'] as const)('the checksum may be in a list of SHA-512 sums, in %s', async (encoding) => {
  const sum = (data) => createHash('sha512').update(data).digest('hex');
  const { url } = await serveFiles({
    '/good.zst': files.zstd,
    '/bad.zst': files.zstd,
    '/SHA512SUMS': Buffer.from(`\ufeff${sum('other')}  bad.zst\n${sum(files.zstd)}  good.zst\n`, encoding),
  });
  const write = (name) => writeImageTo(dirtyDisk(16 * MiB), { image: `${url}/${name}`, checksum: `${url}/SHA512SUMS` });
  expect(await write('good.zst')).toEqual({ digest: sha256(files.zstd) });
  await expect(write('bad.zst')).rejects.toThrow(`expected sha512:${sum('other')}, actual sha512:${sum(files.zstd)}`);
});

describe('refused before any write', () => {
  async function expectRefusal(input, message, { size = 20 * MiB, properties = '', host = {} } = {}) {
    const disk = dirtyDisk(size);
    const willWrite = vi.fn();
    await expect(writeImageTo(disk + properties, input, { willWrite, host })).rejects.toThrow(message);
    expect(willWrite).not.toHaveBeenCalled();
    expectUntouched(disk);
  }

  test('a file that is not there, without the secrets in its URL', async () => {
    const { url } = await serveFiles({});
    const image = `${url.replace('//', '//user:hunter2@')}/os.img?signature=hunter2`;
    await expectRefusal({ image }, `Cannot download ${url}/os.img: the server answered 404 Not Found`);
  });

  test("the machine's own loopback address, in the boot image", async () => {
    const { url, requests } = await serveFiles({ '/os.img': image });
    await expectRefusal({ image: `${url}/os.img` }, "machine's own loopback", { host: { inBootImage: true } });
    expect(requests).toEqual([]);
  });

  test.each(['http:///', 'http://:8080/os.img', 'ftp://images.example/os.img', ''])('the URL "%s"', async (image) => {
    await expectRefusal({ image }, /must /);
  });

  test.each([
    ['empty', () => ''],
    ['a web page', () => '\n<!DOCTYPE html><title>Sign in</title>'],
    ['a tar archive', () => tool('tar', ['-czf', '-', '-C', import.meta.dirname, 'write-image.test.ts'])],
    ['a file that was compressed twice', () => compressed('gzip', files.zstd)],
    ['JSON', () => '{"errors":[{"code":"DENIED"}]}'],
    ['JSON', () => compressed('zstd', JSON.stringify([...Array(400_000).keys()]))],
    ['XML or a web page', () => '<Error><Code>NoSuchKey</Code></Error>'],
    ['text', () => 'Not Found'],
    ['text', () => Buffer.from('\ufeffAccess denied', 'utf16le')],
    ['text', () => tool('xz', ['-0', '-T2', '--block-size=1MiB', '-c'], 'a line\n'.repeat(MiB))],
    ['text', () => readFileSync(toQcow2(Buffer.alloc(MiB / 2, 'a line\n')))],
    ['empty', () => compressed('gzip', '')],
    ['an LZMA file', () => tool('xz', ['--format=lzma', '-0', '-c'], image)],
    ['an LZMA file', () => compressed('gzip', tool('xz', ['--format=lzma', '--lzma1=preset=0,lc=0', '-c'], image))],
    ['a program', () => readFileSync('/bin/true')],
    ['a QED file', () => readFileSync(toQcow2(image, '-O', 'qed'))],
    ['a Parallels disk', () => readFileSync(toQcow2(image, '-O', 'parallels'))],
    ['a VMDK file', () => readFileSync(toQcow2(image, '-O', 'vmdk'))],
  ])('%s', async (what, content) => {
    await expectRefusal({ image: await urlOf(content()) }, `is ${what}, not a disk image`);
  });

  test.each([
    ['its length', () => image],
    ['its qcow2 header', () => files.qcow2],
    ['its zstd header', () => tool('zstd', ['-c', scratchFile(image)])],
    ['its partition table', () => compressed('gzip', gpt)],
  ])('a disk that is too small, going by %s', async (_, content) => {
    const message = /\/dev\/sda is too small: it holds 15.0 MiB .* needs at least 16.0 MiB/;
    await expectRefusal({ image: await urlOf(content()) }, message, { size: 15 * MiB });
  });

  test.each([
    ['raw', () => gpt],
    ['qcow2', () => readFileSync(toQcow2(gpt, '-c', '-o', 'compression_type=zstd'))],
  ])('a %s image for 512-byte sectors on a 4Kn disk', async (_, content) => {
    const message = 'counts 512-byte sectors, but /dev/sda has 4096-byte sectors (4Kn)';
    await expectRefusal({ image: await urlOf(content()) }, message, { properties: ',sectorSize=4096' });
  });

  test('an image for 4Kn on a disk with 512-byte sectors, though it suits a 4Kn device', async () => {
    const source = scratchFile(image);
    tool('sgdisk', ['-o', '-n1:0:+10M', loopDevice(source, '--sector-size=4096')]);
    const url = await urlOf(readFileSync(source));
    await expectRefusal({ image: url }, 'counts 4096-byte sectors, but /dev/sda has 512-byte sectors');

    const device = loopDevice(dirtyDisk(20 * MiB), '--sector-size=4096');
    await writeImageTo(device, { image: url });
    expect(tableOf(device)).toMatchObject({ sectorsize: 4096, partitions: [{ size: (10 * MiB) / 4096 }] });
  });
});

test('a stream that outgrows the disk stops at its end', async () => {
  const disk = dirtyDisk(8 * MiB);
  await expect(writeImageTo(disk, { image: await urlOf(files.gzip) })).rejects.toThrow('is too small');
  expect(statSync(disk).size).toBe(8 * MiB);
  expectUnbootable(disk);
});

describe('the partition table afterwards', () => {
  test('the backup GPT is at the end, and the partitions are as they were', async () => {
    const disk = dirtyDisk(40 * MiB);
    await writeImageTo(disk, { image: await urlOf(gpt) });
    expect(String(tool('sgdisk', ['--verify', disk]))).toContain('No problems found');
    expect(readFileSync(disk).toString('latin1', 40 * MiB - 512, 40 * MiB - 504)).toBe('EFI PART');
    expect(tableOf(disk).partitions.map(({ size }) => size / 2048)).toEqual([10, 1, 2]);
    expectBytes(readFileSync(disk).subarray(MiB, 15 * MiB), gpt.subarray(MiB, 15 * MiB));
  });

  test('`grow` extends the partition that lies last, not the one numbered last', async () => {
    const disk = dirtyDisk(40 * MiB);
    await writeImageTo(disk, { image: await urlOf(gpt), grow: true });
    expect(tableOf(disk).partitions.map(({ size }) => size / 2048)).toEqual([35, 1, 2]);
  });

  test.each([4, 4.5, 10])('an MBR image leaves nothing of the GPT that a disk of %d MiB had', async (size) => {
    const source = scratchFile(Buffer.concat([Buffer.alloc(MiB), randomBytes(3 * MiB)]));
    tool('sfdisk', [source], 'label: dos\n2048,,83,*\n');
    const disk = dirtyDisk(size * MiB);
    tool('sgdisk', ['-o', disk]);
    await writeImageTo(disk, { image: await urlOf(readFileSync(source)) });
    expect(holds(disk, 'EFI PART')).toBe(false);
    expectBytes(readFileSync(disk).subarray(0, 4 * MiB), readFileSync(source));
  });

  test('an MBR image can grow too', async () => {
    const source = scratchFile(Buffer.concat([Buffer.alloc(MiB), randomBytes(3 * MiB)]));
    tool('sfdisk', [source], 'label: dos\n2048,,83,*\n');
    const disk = dirtyDisk(10 * MiB);
    await writeImageTo(disk, { image: await urlOf(readFileSync(source)), grow: 'true' });
    expect(tableOf(disk).partitions).toMatchObject([{ start: 2048, size: 9 * 2048, bootable: true }]);
  });
});
