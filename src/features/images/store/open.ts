import type { Database } from '../../../platform/db/database.ts';
import type { Log } from '../../../platform/system/log.ts';
import { Bucket, BucketError, probeBucket } from './bucket.ts';
import { recheckAllFolders } from './folders.ts';
import { bucketSettings } from './settings.ts';
import { adoptBucket, bucketWithImages, otherBucket, siteBucket } from './site.ts';
import { BlobStore } from './store.ts';

/** The `--image-store` of a server that is to start even though its bucket is lost. */
export const DATABASE_ONLY = 'database';

/** Refuses settings that are wrong, or with which this replica could not read the site's images. */
export async function openStore(
  db: Database,
  log: Log,
  options?: { location: string; retentionMs: number },
): Promise<BlobStore> {
  const site = await siteBucket(db);
  if (!options && site && (await bucketWithImages(db))) throw otherBucket(site);
  if (!options || options.location === DATABASE_ONLY) return new BlobStore(db, log);

  const settings = bucketSettings(options.location, process.env);
  const bucket = new Bucket(settings);
  try {
    await probeBucket(settings);
    await adoptBucket(db, bucket);
  } catch (error) {
    const hasWorked = site?.url === settings.url && site.addresses.includes(settings.address);
    // DHCP and the cached images need no S3, so an outage must not keep a server from restarting.
    if (!(hasWorked && error instanceof BucketError && error.fault.isOutage)) throw error;
    log.error({ error: error.message }, 'starting without the image store; only cached images can be installed');
  }
  // The database may have been restored, or the bucket copied.
  await recheckAllFolders(db);
  return new BlobStore(db, log, { bucket, retentionMs: options.retentionMs });
}
