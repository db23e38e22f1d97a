// The upkeep of contents' folders in the bucket: checking those in use, and deleting the others.

import { forEachItem } from '../../../platform/controller/controller.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { databaseIdentity } from '../../../platform/db/settings.ts';
import type { Bucket } from './bucket.ts';
import { hasMark, markBucket } from './site.ts';
import { type Access, type BlobStore, objectName, soundObject } from './store.ts';

const HOUR_MS = 3_600_000;
/** An object that is written again and again, so that a copy of this database sees that the folder is still needed. */
const IN_USE = 'in-use';
const IS_FRAME = /^[0-9a-f]{64}$/;

interface Folder {
  contentId: string;
  name: string;
  isUsed: boolean;
  isOwn: boolean;
}

export async function recheckAllFolders(db: Queryable): Promise<void> {
  await db.query('update image_folders set checked_at = null where checked_at is not null');
}

/** The unused folders that the database which this one was restored from has made. They are never deleted. */
export async function inheritedFolders(db: Queryable, retentionMs: number): Promise<string[]> {
  const rows = await db.query<{ name: string }>(
    `select name from image_folders where made_by <> $1 and unused_since < now() - $2 * interval '1 ms' order by name`,
    [await databaseIdentity(db), retentionMs],
  );
  return rows.map(({ name }) => name);
}

async function checkUsed(
  store: BlobStore,
  bucket: Bucket,
  { contentId, name }: Folder,
  renewMs: number,
): Promise<void> {
  // Before the listing, because an object is written before its row.
  const blobs = await store.db.query<{ digest: string; isLost: boolean }>(
    'select digest, lost_at is not null as "isLost" from image_blobs where content_id = $1 and data is null',
    [contentId],
  );
  if (blobs.length === 0) return;
  const ages = await bucket.ages(name);
  if ((ages.get(IN_USE) ?? Infinity) > renewMs) await bucket.put(`${name}/${IN_USE}`, Buffer.from('in use\n'));
  const missing = blobs.map(({ digest }) => digest).filter((digest) => !ages.has(objectName(digest)));
  await store.setLost(contentId, missing, true);
  for (const { digest, isLost } of blobs)
    if (isLost && ages.has(objectName(digest)) && (await soundObject(bucket, name, digest)))
      await store.setLost(contentId, [digest], false);
}

async function deleteUnused(store: BlobStore, bucket: Bucket, folder: Folder, retentionMs: number): Promise<void> {
  const objects = [...(await bucket.ages(folder.name))].filter(([name]) => name === IN_USE || IS_FRAME.test(name));
  if (!objects.every(([, age]) => folder.isOwn && age > retentionMs)) return;
  for (const [name] of objects) await bucket.delete(`${folder.name}/${name}`);
  await store.db.query('delete from image_folders where content_id = $1', [folder.contentId]);
  if (objects.length > 0) store.log.info({ folder: folder.name }, 'deleted an unused image from S3');
}

/** Looks at each folder that is due. With `onlyUsed` it deletes nothing. */
export async function tendFolders(
  store: BlobStore,
  { bucket, siteId }: Access,
  { retentionMs, signal, onlyUsed = false }: { retentionMs: number; signal: AbortSignal; onlyUsed?: boolean },
): Promise<void> {
  const { db } = store;
  // A content never comes back, so nothing can begin to use such a folder again.
  await db.query(`update image_folders set unused_since = now()
    where unused_since is null and not exists (select from image_contents where id = content_id)`);
  const folders = await db.query<Folder>(
    `select content_id as "contentId", name, unused_since is null as "isUsed", made_by = $1 as "isOwn" from image_folders
     where (checked_at is null or checked_at < now() - $2 * interval '1 ms')
     and (unused_since is null or (not $4 and unused_since < now() - $3 * interval '1 ms'))
     order by unused_since nulls first`,
    [await databaseIdentity(db), Math.min(HOUR_MS, retentionMs / 4), retentionMs, onlyUsed],
  );
  if (folders.length === 0) return;
  // The caches can refill a bucket that was emptied, and the next start must still know it.
  if (!(await hasMark(bucket, siteId))) await markBucket(bucket, siteId);
  await forEachItem(folders, signal, async (folder) => {
    if (folder.isUsed) await checkUsed(store, bucket, folder, Math.min(24 * HOUR_MS, retentionMs / 4));
    else await deleteUnused(store, bucket, folder, retentionMs);
    await db.query('update image_folders set checked_at = now() where content_id = $1', [folder.contentId]);
  });
}
