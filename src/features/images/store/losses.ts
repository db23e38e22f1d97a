// What happens once an object is known to be missing or damaged.

import type { Database, Queryable } from '../../../platform/db/database.ts';
import { addEvent } from '../../../platform/records/events.ts';
import { scaled } from '../../../platform/system/time.ts';
import type { Blobs } from '../blobs.ts';
import { type ImportStatus, imageKind } from '../kind.ts';
import type { Bucket } from './bucket.ts';
import { type BlobRef, objectKey } from './store.ts';

/** The time that replicas get to put an object back, before its image fails. */
const REPAIR_MS = 5000;
const LOST = 'parts of it are missing or damaged in S3. Put them back, or refresh or upload the image again';

/** Uploads the lost objects that this replica has in its cache. */
export async function repairFromCache(blobs: Blobs, bucket: Bucket): Promise<void> {
  const { store } = blobs;
  const lost = await store.db.query<BlobRef & { folder: string }>(
    `select content_id as "contentId", digest, name as folder from image_blobs join image_folders using (content_id)
     where lost_at is not null`,
  );
  for (const { contentId, digest, folder } of lost) {
    const data = await blobs.cached(digest);
    if (!data) continue;
    const key = objectKey(folder, digest);
    await bucket.put(key, data);
    await store.setLost(contentId, [digest], false);
    store.warn('put a missing or damaged object back in S3, from the cache', key);
  }
}

/** Fails the images that have lost an object, so that no workflow starts on one, and undoes that when all are back. */
export function showLosses(db: Database): Promise<void> {
  const lost = 'select from image_blobs b where b.content_id = images.content_id and lost_at';
  return db.transaction(async (tx) => {
    const change = async (status: ImportStatus, where: string, value: unknown, event: string): Promise<void> => {
      const sql = `update images set status = $1 where ${where} returning id, name`;
      for (const row of await tx.query<{ id: string; name: string }>(sql, [JSON.stringify(status), value]))
        await addEvent(tx, imageKind, row, event, status.message ?? 'all its parts are back');
    };
    const isLost = `status->>'state' = 'ready' and exists (${lost} < now() - $2 * interval '1 ms')`;
    await change({ state: 'failed', message: LOST }, isLost, scaled(REPAIR_MS), 'failed');
    await change({ state: 'ready' }, `status->>'message' = $2 and not exists (${lost} is not null)`, LOST, 'repaired');
    // A claim's or a rollout's copy of a URL image has no record to fail. Its machines can fetch the URL themselves.
    await tx.query(
      `update image_copies c set (state, message, content_id) = ('direct', 'its copy is missing or damaged in S3', null)
       where exists (select from image_blobs b where b.content_id = c.content_id and lost_at < now() - $1 * interval '1 ms')`,
      [scaled(REPAIR_MS)],
    );
  });
}

/** The names of the images that have a part in the bucket, or with `onlyLost`, that have lost one there. */
export async function imagesInBucket(db: Queryable, { onlyLost = false } = {}): Promise<string[]> {
  const rows = await db.query<{ name: string }>(
    `select name from images where content_id in
     (select content_id from image_blobs where data is null and (lost_at is not null or not $1)) order by name`,
    [onlyLost],
  );
  return rows.map(({ name }) => name);
}
