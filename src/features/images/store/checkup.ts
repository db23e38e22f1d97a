import { isLoopbackUrl } from '../../../contract/protocol/image.ts';
import { type Finding, failed, ok, warning } from '../../../contract/schema/checkup.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { Blobs } from '../blobs.ts';
import { probeBucket } from './bucket.ts';
import { inheritedFolders, recheckAllFolders, tendFolders } from './folders.ts';
import { imagesInBucket, repairFromCache } from './losses.ts';
import { DATABASE_ONLY } from './open.ts';
import { type BucketSettings, bucketSettings } from './settings.ts';
import { bucketWithImages, whyReplicasDisagree } from './site.ts';

const CHECK = 'image-store';
const TIME_LIMIT_MS = 20_000;

function asFindings(error: unknown): Finding[] {
  if (!(error instanceof IngotError)) throw error;
  return [failed(CHECK, error.message)];
}

async function checkBucket(settings: BucketSettings): Promise<Finding[]> {
  await probeBucket(settings);
  const address = new URL(settings.address);
  const works = `${settings.url} at ${address.origin} can be written and read`;
  if (address.protocol === 'https:' || isLoopbackUrl(address)) return [ok(CHECK, works)];
  return [warning(CHECK, `${works}, but images travel there in clear`, 'Give AWS_ENDPOINT_URL an https:// address')];
}

async function checkImages(blobs: Blobs, retentionMs: number): Promise<Finding[]> {
  const { store } = blobs;
  const { db } = store;
  const access = await store.requireAccess();
  const { url } = access.bucket.settings;
  await recheckAllFolders(db);
  await tendFolders(store, access, { retentionMs, signal: AbortSignal.timeout(TIME_LIMIT_MS), onlyUsed: true });
  await repairFromCache(blobs, access.bucket);

  const findings: Finding[] = [];
  const lost = (await imagesInBucket(db, { onlyLost: true })).join(', ');
  if (lost) {
    const remedy = 'Put the objects back, or refresh or upload each image again';
    findings.push(failed(CHECK, `parts of ${lost} are missing or damaged in ${url}`, remedy));
  }
  const disagreement = await whyReplicasDisagree(db);
  if (disagreement)
    findings.push(failed(CHECK, `${disagreement}, so new images go into the database`, 'Restart it with that flag'));
  if ((await db.query('select from image_blobs where data is not null limit 1')).length > 0)
    findings.push(warning(CHECK, 'some images are still in the database', 'Move them with: ingot image move s3'));
  const inherited = (await inheritedFolders(db, retentionMs)).join(', ');
  if (inherited) {
    const message = `these folders of ${url} date from before a restore, and this site no longer uses them: ${inherited}`;
    findings.push(warning(CHECK, message, 'Delete them, unless the site that was backed up still runs'));
  }
  return findings;
}

/** For a running server. A site with every image in its database has no finding. */
export async function checkStore(blobs: Blobs): Promise<Finding[]> {
  const { db, s3 } = blobs.store;
  if (s3) {
    const check = async (): Promise<Finding[]> => [
      ...(await checkBucket(s3.bucket.settings)),
      ...(await checkImages(blobs, s3.retentionMs)),
    ];
    return check().catch(asFindings);
  }
  const url = await bucketWithImages(db);
  if (!url) return [];
  const names = (await imagesInBucket(db)).join(', ') || 'an image that a workflow still uses';
  const remedy = `Restart it with --image-store ${url}. If that store is lost, refresh, replace or delete each image`;
  return [failed(CHECK, `this server cannot read ${names}, which the site keeps in S3`, remedy)];
}

/** For a server that does not run yet. */
export async function checkStoreSettings(location: string | undefined): Promise<Finding[]> {
  if (!location || location === DATABASE_ONLY) return [];
  try {
    return await checkBucket(bucketSettings(location, process.env));
  } catch (error) {
    return asFindings(error);
  }
}
