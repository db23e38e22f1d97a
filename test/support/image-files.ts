import { execFileSync } from 'node:child_process';
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished } from 'vitest';

export const MiB = 1024 * 1024;
export const DIRT = 0xa5;

const directory = mkdtempSync(join(tmpdir(), 'ingot-images-'));
afterAll(() => rmSync(directory, { recursive: true, force: true }));

export const sha256 = (data) => `sha256:${createHash('sha256').update(data).digest('hex')}`;

export const tool = (program, args, input = undefined) =>
  execFileSync(program, args, { input, maxBuffer: 256 * MiB, stdio: 'pipe' });

export function scratchFile(data = undefined) {
  const path = join(directory, randomUUID());
  if (data) writeFileSync(path, data);
  return path;
}

export const dirtyDisk = (size) => scratchFile(Buffer.alloc(size, DIRT));

export function loopDevice(file, ...options) {
  if (process.getuid() !== 0) throw new Error('This test needs root, for a loop device');
  const device = String(tool('losetup', ['--find', '--show', ...options, file])).trim();
  onTestFinished(() => tool('losetup', ['--detach', device]));
  return device;
}

/** 16 MiB with data that compresses and data that does not, around runs of zeros both short and long. */
export function sampleImage() {
  const image = Buffer.alloc(16 * MiB);
  image.fill('boot code ', 0, 300_000);
  randomBytes(200_000).copy(image, MiB - 100_000);
  image.write(randomBytes(250_000).toString('hex'), 1.5 * MiB);
  image.fill('a file system ', 4 * MiB + 777, 5 * MiB);
  randomBytes(300_000).copy(image, 11 * MiB + 13);
  return image;
}

/** The sample with a GPT laid out like the official cloud images: partition 1 lies last. */
export function partitionedImage() {
  const path = scratchFile(sampleImage());
  tool('sgdisk', ['-o', '-n14:2048:+1M', '-t14:ef02', '-n15:0:+2M', '-t15:ef00', '-n1:0:+10M', path]);
  return readFileSync(path);
}

export const compressed = (program, data) => tool(program, ['-1', '-c', ...(program === 'xz' ? ['-T1'] : [])], data);

export function toQcow2(raw, ...options) {
  const path = scratchFile();
  tool('qemu-img', ['convert', '-f', 'raw', '-O', 'qcow2', ...options, scratchFile(raw), path]);
  return path;
}

/** Compares without printing megabytes. */
export function expectBytes(actual, expected) {
  expect(actual.length).toBe(expected.length);
  const firstDifference = actual.equals(expected) ? -1 : actual.findIndex((byte, at) => byte !== expected[at]);
  expect(firstDifference).toBe(-1);
}

/** The disk holds the image, and beyond it what it held before. */
export function expectOnDisk(disk, image) {
  const content = readFileSync(disk);
  expectBytes(content, Buffer.concat([image, Buffer.alloc(content.length - image.length, DIRT)]));
}

export const expectUntouched = (disk) => expectOnDisk(disk, Buffer.alloc(0));

export const expectUnbootable = (disk) => expectBytes(readFileSync(disk).subarray(0, MiB), Buffer.alloc(MiB));
