import { spawn } from 'node:child_process';
import { MiB } from '../../contract/protocol/scalars.ts';

const MAX_FILE_BYTES = 32 * MiB;

class NotFound extends Error {}

/**
 * The files in a raw disk image or on a disk, read by GRUB's own filesystem code. That needs no root, mounts nothing,
 * and knows ext4, XFS, btrfs, FAT and LVM. A path starts with its volume, as in `(loop0,gpt1)/etc`.
 */
export class ImageFiles {
  constructor(
    private readonly image: string,
    readonly signal: AbortSignal,
  ) {}

  async volumes(): Promise<string[]> {
    return (await this.list()).filter((name) => /^\((loop0\b|lvm\/|md\/).*\)$/.test(name));
  }

  /**
   * The names in all these directories. A directory's own name ends with a slash. GRUB lists what it cannot read as
   * empty, so confirm with `read` that a file is missing.
   */
  async list(...directories: string[]): Promise<string[]> {
    return (await this.collect(['ls', ...directories])).toString().split(/\s+/).filter(Boolean);
  }

  /** Undefined if there is no such file. A damaged or unknown filesystem is an error. */
  read(path: string): Promise<Buffer | undefined> {
    return this.collect(['cat', path]).catch((error: unknown) => {
      if (error instanceof NotFound) return undefined;
      throw error;
    });
  }

  async text(path: string): Promise<string | undefined> {
    return (await this.read(path))?.toString();
  }

  stream(path: string): AsyncGenerator<Buffer> {
    return this.run(['cat', path]);
  }

  private async collect(args: string[]): Promise<Buffer> {
    const parts: Buffer[] = [];
    let length = 0;
    for await (const part of this.run(args)) {
      length += part.length;
      if (length > MAX_FILE_BYTES) throw new Error(`${args[1]} is too large to read`);
      parts.push(part);
    }
    return Buffer.concat(parts);
  }

  private async *run(args: string[]): AsyncGenerator<Buffer> {
    const env = { PATH: process.env.PATH, LC_ALL: 'C' };
    const { image, signal } = this;
    const child = spawn('grub-fstest', [image, ...args], { stdio: ['ignore', 'pipe', 'pipe'], env, signal });
    let complaint = '';
    child.stderr.on('data', (data) => (complaint = (complaint + data).slice(-300)));
    child.on('error', (error: NodeJS.ErrnoException) => {
      complaint =
        error.code === 'ENOENT' ? 'the program grub-fstest, of the package grub-common, is missing' : error.message;
    });
    const exit = new Promise((resolve) => child.on('close', resolve));
    try {
      yield* child.stdout;
      if ((await exit) === 0) return;
      signal.throwIfAborted();
      if (/file `.*' not found|not a directory/.test(complaint)) throw new NotFound(`${args[1]} is missing`);
      throw new Error(complaint.replace('grub-fstest: error: ', '').replace(/\.?\s*$/, '') || 'grub-fstest crashed');
    } finally {
      child.kill('SIGKILL');
    }
  }
}
