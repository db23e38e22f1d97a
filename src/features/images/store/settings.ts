import { readFileSync } from 'node:fs';
import { isHttpUrl } from '../../../contract/protocol/image.ts';
import { IngotError, messageOf } from '../../../contract/schema/errors.ts';

export interface BucketSettings {
  /** s3://BUCKET or s3://BUCKET/PREFIX. */
  url: string;
  /** The bucket's own HTTP(S) address, with no slash at its end. */
  address: string;
  /** Empty, or with a slash at its end. */
  prefix: string;
  region: string;
  credentials: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  /** PEM certificates to trust instead of the public ones. */
  ca?: string;
}

const URL_FORM = /^s3:\/\/([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:\/[\w-][\w.-]*)*)\/?$/;

// No message quotes a value that may hold a key.
const invalid = (message: string): IngotError => new IngotError('invalid', message);

function credentialsIn(env: NodeJS.ProcessEnv): BucketSettings['credentials'] {
  const [accessKeyId, secretAccessKey, sessionToken] = [
    'AWS_ACCESS_KEY_ID',
    'AWS_SECRET_ACCESS_KEY',
    'AWS_SESSION_TOKEN',
  ].map((name) => {
    const value = env[name]?.trim() || undefined;
    if (value && /[^ -~]/.test(value)) throw invalid(`${name} has a line break or another character that no key has`);
    return value;
  });
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
  throw invalid("--image-store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the server's environment");
}

function addressOf(bucket: string, region: string, env: NodeJS.ProcessEnv): string {
  const name = ['AWS_ENDPOINT_URL_S3', 'AWS_ENDPOINT_URL'].find((each) => env[each]);
  if (!name) {
    const host = `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
    // Amazon's wildcard certificate does not cover a name with a dot.
    return bucket.includes('.') ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
  }
  const text = env[name] ?? '';
  const url = isHttpUrl(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.href !== `${url.origin}/`)
    throw invalid(`${name} must be a URL such as https://s3.example:9000, with no login and no path`);
  return `${url.origin}/${bucket}`;
}

function caIn({ AWS_CA_BUNDLE: path }: NodeJS.ProcessEnv): string | undefined {
  if (!path) return undefined;
  let pem: string;
  try {
    pem = readFileSync(path, 'utf8');
  } catch (error) {
    throw invalid(`cannot read AWS_CA_BUNDLE: ${messageOf(error)}`);
  }
  if (!pem.includes('-----BEGIN CERTIFICATE-----')) throw invalid(`AWS_CA_BUNDLE: ${path} holds no PEM certificate`);
  return pem;
}

/** Reads `--image-store` and AWS's usual variables. It looks nowhere else for credentials. */
export function bucketSettings(location: string, env: NodeJS.ProcessEnv): BucketSettings {
  const [, bucket, path = ''] = URL_FORM.exec(location) ?? [];
  if (!bucket)
    throw invalid(
      '--image-store must be s3://BUCKET, s3://BUCKET/PREFIX or database. A prefix may have letters, digits and - _ . /',
    );
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || 'us-east-1';
  if (!/^[\w-]+$/.test(region)) throw invalid('AWS_REGION must be a name such as eu-central-1');
  return {
    url: `s3://${bucket}${path}`,
    address: addressOf(bucket, region, env),
    prefix: path && `${path.slice(1)}/`,
    region,
    credentials: credentialsIn(env),
    ca: caIn(env),
  };
}
