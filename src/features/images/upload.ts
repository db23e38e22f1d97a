import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { ImageFile } from '../../imaging/decode.ts';
import { compressionOf, isQcow2, peek } from '../../imaging/format.ts';

/** A request's body as a file that can be read again, which some qcow2 images need. */
export class ImageUpload {
  private copy?: FileHandle;

  constructor(
    private readonly body: AsyncIterable<Buffer>,
    private readonly directory: string,
  ) {}

  readonly open: ImageFile['open'] = async () => ({
    body: this.copy?.createReadStream({ start: 0, autoClose: false }) ?? this.firstReading(),
  });

  async close(): Promise<void> {
    await this.copy?.close();
  }

  private async *firstReading(): AsyncGenerator<Buffer> {
    const { head, all } = await peek(this.body);
    if (isQcow2(head) || compressionOf(head)) {
      const path = join(this.directory, `${randomUUID()}.part`);
      await mkdir(this.directory, { recursive: true, mode: 0o700 });
      this.copy = await open(path, 'a+');
      // An unlinked file is not left behind by a crash.
      await rm(path);
    }
    for await (const data of all) {
      await this.copy?.appendFile(data);
      yield data;
    }
  }
}
