import { randomUUID } from 'node:crypto';
import { displayUrl, type ImageIndex } from '../../contract/protocol/image.ts';
import type { ImageFacts } from '../../contract/protocol/image-facts.ts';
import type { ImageSpec, ImageSummary } from '../../contract/schema/image.ts';
import { copyBootFile, kernelArchitecture } from '../../imaging/boot-file.ts';
import { expectedChecksum } from '../../imaging/checksum.ts';
import { type DecodeContext, decodeImage, type ImageFile } from '../../imaging/decode.ts';
import { download } from '../../imaging/http/download.ts';
import { assertWhole, layoutOf } from '../../imaging/layout.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import type { Blobs } from './blobs.ts';
import { Chunker } from './chunker.ts';
import { RawCopy } from './raw-copy.ts';
import type { Guard } from './reach.ts';
import { locate, sourceKey } from './source.ts';

const LEASE = `now() + interval '30 seconds'`;

export interface Content {
  id: string;
  /** Whose image or copy it is. Absent for the site's. */
  project?: string;
}

/** How an import differs from one of the site's. */
export interface Handling {
  guard?: Guard;
  decode?: typeof decodeImage;
  /** Throws if a blob of this length must not be stored. */
  beforeStoring?(length: number): Promise<void>;
  /** Why the image is not inspected. */
  unchecked?: string;
}

/** Creates an empty content. It is kept while its lease is renewed, and once finished while something refers to it. */
export async function startContent(db: Queryable, spec: ImageSpec, project: string | undefined): Promise<Content> {
  const id = randomUUID();
  const sql = `insert into image_contents (id, source, project, lease_until) values ($1, $2, $3, ${LEASE})`;
  await db.query(sql, [id, sourceKey(spec), project]);
  return { id, project };
}

export async function renewLease(db: Queryable, id: string): Promise<void> {
  await db.query(`update image_contents set lease_until = ${LEASE} where id = $1 and lease_until is not null`, [id]);
}

/** Ends the lease. The same transaction must give the content to an image. */
export async function finishContent(tx: Queryable, id: string, summary: ImageSummary): Promise<void> {
  const sql = 'update image_contents set lease_until = null, summary = $2 where id = $1 returning id';
  const rows = await tx.query(sql, [id, JSON.stringify(summary)]);
  if (rows.length === 0) throw new TryAgainLater('the import stalled for too long. Try again');
}

export async function dropUnfinished(db: Queryable, id: string): Promise<void> {
  await db.query('delete from image_contents where id = $1 and lease_until is not null', [id]);
}

/** Deletes the contents whose lease has expired, and those that no image and no unfinished workflow needs. */
export async function deleteUnusedContents(db: Queryable): Promise<void> {
  await db.query(`
    delete from image_contents c where lease_until < now() or (lease_until is null
      and not exists (select from images where content_id = c.id)
      and not exists (select from live_image_uses where content_id = c.id))`);
}

/** Reads `upload`, or else the file that `spec` names. Verifies and inspects it, and stores its chunks and their index. */
export async function fillContent(
  blobs: Blobs,
  id: string,
  spec: ImageSpec,
  context: DecodeContext,
  upload: ImageFile['open'] | undefined,
  { guard, decode = decodeImage, beforeStoring, unchecked }: Handling = {},
): Promise<ImageSummary> {
  const { url = '', checksum } = locate(spec);
  const http = { ...guard, signal: context.signal, log: context.log, ca: spec.ca, proxy: spec.proxy };
  const expected = await expectedChecksum(checksum, spec.file ?? url, http);
  const open: ImageFile['open'] = upload ?? ((signal) => download(url, { ...http, signal }));
  const put = async (data: Buffer): Promise<string> => {
    await beforeStoring?.(data.length);
    return blobs.put(id, data);
  };
  const type = spec.type === 'disk' ? undefined : spec.type;
  const copy = unchecked || type ? undefined : new RawCopy(blobs.rawCopyPath(id));
  const chunker = new Chunker(put, copy, context.signal);
  try {
    const file = { name: spec.file ?? displayUrl(url), expected, open };
    const { size, digest } = await (type ? copyBootFile(type, file, chunker, context) : decode(file, chunker, context));
    const layout = type ? undefined : layoutOf(chunker.head);
    assertWhole(layout, size);
    const chunks = await chunker.finish(size);
    const system = type ? { arch: kernelArchitecture(chunker.head) } : { unchecked };
    const found: ImageFacts = (await copy?.inspect(size, context.signal)) ?? { version: 1, system };
    const facts = { ...found, sectorSize: layout?.sectorSize };
    const putJson = (value: ImageFacts | ImageIndex): Promise<string> => put(Buffer.from(JSON.stringify(value)));
    return {
      digest,
      checksum: expected && `${expected.algorithm}:${expected.hex}`,
      index: await putJson({ version: 1, size, digest, facts: await putJson(facts), chunks }),
      size: Math.max(size, layout?.diskSize ?? 0),
      dataBytes: chunks.flatMap(({ extents }) => extents).reduce((sum, [, length]) => sum + length, 0),
      storedBytes: chunks.reduce((sum, { length }) => sum + length, 0),
      type,
      table: layout?.table,
      sectorSize: layout?.sectorSize,
      system: facts.system,
      importedAt: new Date().toISOString(),
    };
  } finally {
    await chunker.settle();
    await copy?.remove();
  }
}
