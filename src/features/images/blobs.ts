import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { messageOf } from '../../contract/schema/errors.ts';
import { digestOf } from '../../imaging/checksum.ts';
import { type Database, prepared } from '../../platform/db/database.ts';
import { freeBytes, RESERVE_BYTES } from '../../platform/system/disk-space.ts';
import type { Log } from '../../platform/system/log.ts';
import { BlobStore } from './store/store.ts';

const READ_BYTES = 1024 * 1024;
/** No write takes this long, so a partial file of this age was left by a crash. */
const MAX_WRITE_MS = 60_000;

const WANTED = prepared(`
  select from image_uses join image_blobs using (content_id) where workflow_id = $1 and digest = $2`);

/** Chunks and indexes by digest. The store has them all, and each replica caches them as files. */
export class Blobs {
  private readonly loading = new Map<string, Promise<Buffer>>();

  constructor(
    private readonly db: Database,
    readonly directory: string,
    readonly log: Log,
    readonly store = new BlobStore(db, log),
  ) {}

  /** Returns the digest. */
  async put(contentId: string, data: Buffer): Promise<string> {
    const digest = digestOf(data);
    await this.store.put({ contentId, digest }, data);
    await this.cache(digest, data);
    return digest;
  }

  /** Whether the workflow installs an image that has this blob. */
  async isWantedBy(workflowId: string | undefined, digest: string): Promise<boolean> {
    return (await this.db.query(WANTED, [workflowId, digest])).length > 0;
  }

  /** `bypassCache` replaces the cached file, for a reader that found it damaged. */
  async read(digest: string, bypassCache: boolean): Promise<{ length: number; body: Readable }> {
    const file = bypassCache ? undefined : await open(this.pathOf(digest)).catch(() => undefined);
    if (file) {
      const { size } = await file.stat();
      // With `end`, the stream allocates no extra buffer to find the end of the file.
      return { length: size, body: file.createReadStream({ highWaterMark: READ_BYTES, end: Math.max(0, size - 1) }) };
    }
    const data = await this.loadOnce(digest);
    return { length: data.length, body: Readable.from([data]) };
  }

  /** Like `read`, but a cached blob comes in `buffer`, which is overwritten once the next piece has been asked for. */
  async *readWith(buffer: Buffer, digest: string, bypassCache: boolean): AsyncGenerator<Buffer> {
    const file = bypassCache ? undefined : await open(this.pathOf(digest)).catch(() => undefined);
    if (!file) return yield await this.loadOnce(digest);
    try {
      for (let { bytesRead } = await file.read(buffer); bytesRead > 0; { bytesRead } = await file.read(buffer))
        yield buffer.subarray(0, bytesRead);
    } finally {
      await file.close();
    }
  }

  /** This replica's own copy, if it has one that is sound. */
  async cached(digest: string): Promise<Buffer | undefined> {
    const data = await readFile(this.pathOf(digest)).catch(() => undefined);
    return data && digestOf(data) === digest ? data : undefined;
  }

  /** Where a content is inspected while it is imported. */
  rawCopyPath(contentId: string): string {
    return join(this.directory, `${contentId}.raw`);
  }

  /** Deletes the cached files of blobs that the database no longer has, and the copies of imports that have ended. */
  async prune(): Promise<void> {
    const names = await readdir(this.directory).catch(() => []);
    const gone = await this.db.query<{ name: string }>(
      `select name from unnest($1::text[]) name where not exists (select from image_blobs where digest = 'sha256:' || name)
       and name not in (select id || '.raw' from image_contents where lease_until is not null)`,
      [names],
    );
    for (const { name } of gone) {
      const path = join(this.directory, name);
      const writtenAt = name.endsWith('.part') ? (await stat(path).catch(() => undefined))?.mtimeMs : 0;
      if (Date.now() - (writtenAt ?? 0) > MAX_WRITE_MS) await rm(path, { force: true });
    }
  }

  private pathOf(digest: string): string {
    return join(this.directory, digest.replace('sha256:', ''));
  }

  /** A rack that starts together asks for the same chunk at the same time. */
  private loadOnce(digest: string): Promise<Buffer> {
    const loading = this.loading.get(digest) ?? this.load(digest).finally(() => this.loading.delete(digest));
    this.loading.set(digest, loading);
    return loading;
  }

  private async load(digest: string): Promise<Buffer> {
    const data = await this.store.get(digest);
    await this.cache(digest, data);
    return data;
  }

  /** A failure, as on a full disk, only makes the replica slower. */
  private async cache(digest: string, data: Buffer): Promise<void> {
    const partial = join(this.directory, `${randomUUID()}.part`);
    try {
      await mkdir(this.directory, { recursive: true, mode: 0o700 });
      if ((await freeBytes(this.directory)) < RESERVE_BYTES) throw new Error('its disk is nearly full');
      await writeFile(partial, data);
      await rename(partial, this.pathOf(digest));
    } catch (error) {
      this.log.warn({ error: messageOf(error) }, 'cannot cache a chunk of an image');
      await rm(partial, { force: true }).catch(() => undefined);
    }
  }
}
