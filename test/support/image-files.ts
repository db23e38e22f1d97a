import { execFileSync } from 'node:child_process';
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import {
  closeSync,
  fstatSync,
  mkdtempSync,
  openSync,
  readFileSync,
  readSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { afterEachFile } from './per-file.ts';

export const MiB = 1024 * 1024;
export const DIRT = 0xa5;

const DIRTY_MIB = Buffer.alloc(MiB, DIRT);

let directory: string | undefined;
afterEachFile(() => {
  if (directory) rmSync(directory, { recursive: true, force: true });
  directory = undefined;
});

export const sha256 = (data) => `sha256:${createHash('sha256').update(data).digest('hex')}`;

export const tool = (program, args, input = undefined) =>
  execFileSync(program, args, { input, maxBuffer: 256 * MiB, stdio: 'pipe' });

export function scratchFile(data = undefined) {
  directory ??= mkdtempSync(join(tmpdir(), 'ingot-images-'));
  const path = join(directory, randomUUID());
  if (data) writeFileSync(path, data);
  return path;
}

export function dirtyDisk(size) {
  const path = scratchFile();
  const file = openSync(path, 'w');
  for (let at = 0; at < size; at += MiB) writeSync(file, DIRTY_MIB, 0, Math.min(MiB, size - at));
  closeSync(file);
  return path;
}

/** Reads a MiB at a time into one buffer. Allocating one for each whole disk took most of these tests' time. */
function* piecesOf(disk) {
  const [file, buffer] = [openSync(disk), Buffer.allocUnsafe(MiB)];
  try {
    for (let at = 0, { size } = fstatSync(file); at < size; at += MiB)
      yield { at, piece: buffer.subarray(0, readSync(file, buffer, 0, MiB, at)) };
  } finally {
    closeSync(file);
  }
}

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
export function expectBytes(actual, expected, offset = 0) {
  expect(actual.length).toBe(expected.length);
  const firstDifference = actual.equals(expected) ? -1 : actual.findIndex((byte, at) => byte !== expected[at]);
  expect(firstDifference, `the first difference after byte ${offset}`).toBe(-1);
}

/** The disk holds the image, and beyond it what it held before. */
export function expectOnDisk(disk, image) {
  expect(statSync(disk).size).toBeGreaterThanOrEqual(image.length);
  for (const { at, piece } of piecesOf(disk)) {
    const part = image.subarray(at, at + MiB);
    expectBytes(piece.subarray(0, part.length), part, at);
    expectBytes(piece.subarray(part.length), DIRTY_MIB.subarray(part.length, piece.length), at + part.length);
  }
}

export const expectUntouched = (disk) => expectOnDisk(disk, Buffer.alloc(0));

export function expectUnbootable(disk) {
  const [{ piece }] = piecesOf(disk);
  expectBytes(piece, Buffer.alloc(MiB));
}

/** Whether the disk has this text anywhere. */
export function holds(disk, text: string) {
  let before = Buffer.of();
  for (const { piece } of piecesOf(disk)) {
    if (piece.includes(text) || Buffer.concat([before, piece.subarray(0, text.length)]).includes(text)) return true;
    before = Buffer.from(piece.subarray(-text.length));
  }
  return false;
}
