import { type FileHandle, mkdir, open, rm, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { ImageFacts } from '../../contract/protocol/image-facts.ts';
import { MiB } from '../../contract/protocol/scalars.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { inspectImage } from '../../imaging/inspect/inspect.ts';

/** The database may be on the same disk, and must never find it full because of this copy. */
const RESERVE_BYTES = 1024 * MiB;
const BYTES_PER_SPACE_CHECK = 64 * MiB;

/** An image as a sparse file, kept only to be inspected. If it cannot be kept, the import goes on without it. */
export class RawCopy {
  private file?: Promise<FileHandle>;
  private failure?: string;
  private untilSpaceCheck = 0;

  constructor(private readonly path: string) {}

  async write(offset: number, data: Buffer): Promise<void> {
    if (this.failure) return;
    try {
      this.file ??= mkdir(dirname(this.path), { recursive: true, mode: 0o700 }).then(() => open(this.path, 'w', 0o600));
      const file = await this.file;
      this.untilSpaceCheck -= data.length;
      if (this.untilSpaceCheck < 0) await this.checkSpace();
      const { bytesWritten } = await file.write(data, 0, data.length, offset);
      if (bytesWritten < data.length) throw new Error('its disk is full');
    } catch (error) {
      this.failure ??= messageOf(error);
      await this.remove();
    }
  }

  async inspect(size: number, signal: AbortSignal): Promise<ImageFacts> {
    try {
      if (this.failure) throw new Error(this.failure);
      await (await this.file)?.truncate(size);
      return await inspectImage(this.path, signal);
    } catch (error) {
      signal.throwIfAborted();
      return { version: 1, system: { unchecked: `the server could not keep a copy to read: ${messageOf(error)}` } };
    }
  }

  async remove(): Promise<void> {
    await this.file?.then((file) => file.close()).catch(() => undefined);
    await rm(this.path, { force: true }).catch(() => undefined);
  }

  private async checkSpace(): Promise<void> {
    this.untilSpaceCheck = BYTES_PER_SPACE_CHECK;
    const { bavail, bsize } = await statfs(this.path);
    if (bavail * bsize < RESERVE_BYTES) throw new Error('its data directory has less than 1 GiB free');
  }
}
