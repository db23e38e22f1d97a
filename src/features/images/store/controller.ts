import { randomUUID } from 'node:crypto';
import type { Controller } from '../../../platform/controller/controller.ts';
import type { Blobs } from '../blobs.ts';
import { tendFolders } from './folders.ts';
import { repairFromCache, showLosses } from './losses.ts';
import { bucketWithImages, reportNoBucket, STORE_TOPIC, siteBucket, withdrawNoBucket } from './site.ts';

/** On a site that has never had a bucket, it only reads one setting. */
export function storeController(blobs: Blobs): Controller {
  const { store } = blobs;
  const { db, s3 } = store;
  const replicaId = randomUUID();
  let hasReported = false;
  const close = (): void => void s3?.bucket.close().catch(() => undefined);
  return {
    name: 'look after the image store',
    everyMs: 10_000,
    topics: [STORE_TOPIC],
    async run({ signal }) {
      // A stop must not wait for a bucket that is silent.
      signal.addEventListener('abort', close);
      if (!(await siteBucket(db))) return;
      const access = await store.access();
      if (!access || !s3) {
        hasReported = true;
        await reportNoBucket(db, replicaId);
        // For the log: this throws the reason.
        if (s3 || (await bucketWithImages(db))) await store.requireAccess();
        return;
      }
      await withdrawNoBucket(db, replicaId);
      try {
        await repairFromCache(blobs, access.bucket);
        await tendFolders(store, access, { retentionMs: s3.retentionMs, signal });
      } finally {
        await showLosses(db);
      }
    },
    stop: async () => hasReported && withdrawNoBucket(db, replicaId),
  };
}
