// Each blob moves by itself, and is in one place or the other at every instant. So a move can be stopped and repeated.

import { z } from 'zod';
import { IngotError, messageOf } from '../../../contract/schema/errors.ts';
import { type ImagePlace, imagePlace, type MoveLine } from '../../../contract/schema/image-store.ts';
import { digestOf } from '../../../imaging/checksum.ts';
import { requireRoom } from '../../../platform/db/room.ts';
import type { Api } from '../../../platform/http/api.ts';
import { routes } from '../../../platform/http/route.ts';
import { sendLines } from '../../../platform/http/stream.ts';
import type { Blobs } from '../blobs.ts';
import { showLosses } from './losses.ts';
import { whyReplicasDisagree } from './site.ts';
import { type Access, type BlobRef, type BlobStore, lockAccess, objectKey, soundObject } from './store.ts';

const AT_ONCE = 4;
const THE_BLOB = 'content_id = $1 and digest = $2';

/** Returns the bytes moved, or undefined if there is no sound copy to move. */
type Step = (blobs: Blobs, access: Access, blob: BlobRef) => Promise<number | undefined>;

const toBucket: Step = async (blobs, access, { contentId, digest }) => {
  const { store } = blobs;
  const { db } = store;
  const disagreement = await whyReplicasDisagree(db);
  if (disagreement) throw new IngotError('conflict', `${disagreement}. Restart it with that flag first`);
  const sql = `select data from image_blobs where ${THE_BLOB} and data is not null`;
  const [row] = await db.query<{ data: Buffer }>(sql, [contentId, digest]);
  if (!row) return 0;
  const data = digestOf(row.data) === digest ? row.data : await blobs.cached(digest);
  if (!data) return undefined;
  const folder = await store.folderOf(contentId);
  await access.bucket.put(objectKey(folder, digest), data);
  // The only other copy is about to go.
  if (!(await soundObject(access.bucket, folder, digest)))
    throw new IngotError('failed', `${access.bucket.settings.url} does not give back what was written to it`);
  await db.transaction(async (tx) => {
    if (!(await lockAccess(tx, access)))
      throw new IngotError('conflict', 'a replica has started with another --image-store or endpoint. Try again');
    await tx.query(`update image_blobs set data = null where ${THE_BLOB}`, [contentId, digest]);
  });
  return data.length;
};

const toDatabase: Step = async (blobs, { bucket }, { contentId, digest }) => {
  const { store } = blobs;
  const data = (await blobs.cached(digest)) ?? (await soundObject(bucket, await store.folderOf(contentId), digest));
  if (data) await requireRoom(store.db, data.length);
  const sql = `update image_blobs set data = $3, lost_at = null where ${THE_BLOB}`;
  await (data ? store.db.query(sql, [contentId, digest, data]) : store.setLost(contentId, [digest], true));
  return data?.length;
};

async function leftBehind({ db }: BlobStore, contentIds: string[]): Promise<IngotError> {
  const sql = 'select name from images where content_id = any($1) order by name';
  const names = (await db.query<{ name: string }>(sql, [contentIds])).map(({ name }) => name);
  return new IngotError(
    'failed',
    `all was moved but the missing or damaged parts of ${names.join(', ') || 'an image that a workflow still uses'}. ` +
      'Refresh, upload or delete each, and move again',
  );
}

async function* move(blobs: Blobs, to: ImagePlace, signal: AbortSignal): AsyncGenerator<MoveLine> {
  const { store } = blobs;
  const access = await store.requireAccess();
  const all = await store.db.query<BlobRef>(
    'select content_id as "contentId", digest from image_blobs where (data is null) = $1 order by content_id',
    [to === 'database'],
  );
  const step = to === 's3' ? toBucket : toDatabase;
  const damaged = new Set<string>();
  let bytes = 0;
  for (let done = 0; done < all.length; done += AT_ONCE) {
    if (signal.aborted) return;
    yield { progress: { done, total: all.length } };
    await Promise.all(
      all.slice(done, done + AT_ONCE).map(async (blob) => {
        const moved = await step(blobs, access, blob);
        if (moved === undefined) damaged.add(blob.contentId);
        else bytes += moved;
      }),
    );
  }
  await showLosses(store.db);
  if (damaged.size > 0) throw await leftBehind(store, [...damaged]);
  yield { moved: { bytes } };
}

export function moveRoute(api: Api, blobs: Blobs): void {
  routes(api, 'images')(
    'POST /image-store/move',
    'Move every image into S3, or back into the database',
    {
      role: 'admin',
      description:
        'The answer is JSON lines of {progress}, and then {moved} or {error}. ' +
        'Closing the connection stops the move, and the same request continues it.',
      body: z.strictObject({ to: imagePlace }),
      response: z.unknown(),
    },
    ({ body }, reply) =>
      sendLines(reply, async function* (signal): AsyncGenerator<MoveLine> {
        try {
          yield* move(blobs, body.to, signal);
        } catch (error) {
          yield { error: messageOf(error) };
        }
      }),
  );
}
