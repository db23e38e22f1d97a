// Which bucket the site uses, and whether all its replicas can read that one.

import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { Database, Queryable } from '../../../platform/db/database.ts';
import { readSetting, sharedSetting, writeSetting } from '../../../platform/db/settings.ts';
import type { Bucket } from './bucket.ts';

export const STORE_TOPIC = 'ImageStore';
const SETTING = 'image-store';
const REPLICA_SILENCE = `interval '30 seconds'`;

type Connection = Pick<Queryable, 'query'>;

export interface SiteBucket {
  /** Names an object in the bucket, by which a replica knows it under any address. It changes with the address. */
  id: string;
  url: string;
  /** Those at which it has answered, the latest last. */
  addresses: string[];
}

/** With `lock`, the site keeps this bucket until the transaction ends. */
export const siteBucket = (db: Connection, options?: { lock: boolean }): Promise<SiteBucket | undefined> =>
  readSetting<SiteBucket>(db, SETTING, options);

/** The URL of the bucket, if it holds anything that the database does not. */
export async function bucketWithImages(db: Connection): Promise<string | undefined> {
  const site = await siteBucket(db);
  return site && (await db.query('select from image_blobs where data is null limit 1')).length > 0
    ? site.url
    : undefined;
}

export const markBucket = (bucket: Bucket, id: string): Promise<void> =>
  bucket.put(`sites/${id}`, Buffer.from('Ingot knows its image store by this object. Keep it.\n'));

export const hasMark = async (bucket: Bucket, id: string): Promise<boolean> =>
  (await bucket.get(`sites/${id}`)) !== undefined;

export function otherBucket(site: SiteBucket, own?: Bucket): IngotError {
  const problem = own
    ? `${own.settings.url} at ${new URL(own.settings.address).origin} is not that store or a whole copy: it lacks sites/${site.id}`
    : 'this server has no --image-store';
  return new IngotError(
    'failed',
    `the site keeps images in ${site.url}, and ${problem}. Give every replica the same --image-store and AWS_ENDPOINT_URL. ` +
      'To stop using it, first run "ingot image move database" on a server that has it. ' +
      'If it is lost for good, start with --image-store database, and add its images again',
  );
}

/** Makes this bucket the site's, unless images would be left behind in another. */
export async function adoptBucket(db: Database, bucket: Bucket): Promise<void> {
  const { url, address } = bucket.settings;
  const before = await siteBucket(db);
  const isKnown = before !== undefined && (await hasMark(bucket, before.id));
  if (isKnown && before.url === url && before.addresses.at(-1) === address) return;
  const refuseToStrand = async (connection: Connection): Promise<void> => {
    if (before && !isKnown && (await bucketWithImages(connection))) throw otherBucket(before, bucket);
  };
  await refuseToStrand(db);
  const earlier = isKnown && before.url === url ? before.addresses.filter((each) => each !== address) : [];
  const next = { id: randomUUID(), url, addresses: [...earlier, address] };
  await markBucket(bucket, next.id);
  const wasFirst = await db.transaction(async (tx) => {
    tx.notify(STORE_TOPIC, next.id);
    if (!before) return (await sharedSetting(tx, SETTING, async () => next)).id === next.id;
    if ((await siteBucket(tx, { lock: true }))?.id !== before.id) return false;
    await refuseToStrand(tx);
    await writeSetting(tx, SETTING, next);
    return true;
  });
  if (!wasFirst) await adoptBucket(db, bucket);
}

/** Tells the other replicas that this one cannot read the bucket. It must be repeated. */
export async function reportNoBucket(db: Queryable, replicaId: string): Promise<void> {
  await db.query(
    'insert into replicas_without_bucket values ($1, $2, now()) on conflict (id) do update set seen_at = now()',
    [replicaId, hostname()],
  );
}

/** Also forgets the replicas that died. */
export async function withdrawNoBucket(db: Queryable, replicaId: string): Promise<void> {
  const sql = `delete from replicas_without_bucket where id = $1 or seen_at < now() - ${REPLICA_SILENCE}`;
  await db.query(sql, [replicaId]);
}

/** Why nothing may go into the bucket now, if that is so. */
export async function whyReplicasDisagree(db: Queryable): Promise<string | undefined> {
  const rows = await db.query<{ host: string }>(
    `select distinct host from replicas_without_bucket where seen_at > now() - ${REPLICA_SILENCE} order by host`,
  );
  if (rows.length === 0) return undefined;
  return `a replica on ${rows.map(({ host }) => host).join(', ')} runs without the site's --image-store`;
}
