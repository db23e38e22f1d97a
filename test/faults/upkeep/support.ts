import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdtempSync, readdirSync, readFileSync, rmdirSync, rmSync, statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { INGOT } from '../../support/processes.ts';
import { launchWarm } from '../../support/runners.ts';

export const MiB = 1 << 20;

/** A filesystem of the test's own, which can really be full. */
export class SmallDisk {
  readonly path = mkdtempSync(join(tmpdir(), 'ingot-test-disk-'));
  private readonly filler = join(this.path, 'filler');

  constructor(mebibytes: number) {
    execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${mebibytes}m,mode=755`, 'tmpfs', this.path]);
  }

  get free() {
    const { bavail, bsize } = statfsSync(this.path);
    return bavail * bsize;
  }

  /** Takes all the room but `left` bytes. */
  fill(left = 0) {
    const zeros = Buffer.alloc(16 * MiB);
    try {
      while (this.free > left) appendFileSync(this.filler, zeros.subarray(0, this.free - left));
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
  }

  makeRoom() {
    rmSync(this.filler, { force: true });
  }

  remove() {
    execFileSync('umount', ['--lazy', this.path]);
    rmdirSync(this.path);
  }
}

/** A raw disk image that cannot be compressed. */
export const randomImage = (mebibytes: number) =>
  randomBytes(mebibytes * MiB)
    .fill(0, 0, 510)
    .fill('55aa', 510, 512, 'hex');

export const privateUrl = (dataDir: string) =>
  `postgres://ingot@localhost/postgres?host=${encodeURIComponent(join(dataDir, 'postgres'))}&port=5432`;

/** A connection to the private cluster, until the test ends. */
export async function openSession(dataDir: string) {
  const client = new pg.Client(privateUrl(dataDir)).on('error', () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

export const ingot = (...args: string[]) => launchWarm(INGOT, args);

/** The command lines of the running processes that name `path`. */
export const processesAt = (path: string) =>
  readdirSync('/proc').flatMap((pid) => {
    try {
      const line = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ');
      return line.includes(path) ? [line] : [];
    } catch {
      return [];
    }
  });
