import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Bucket, probeBucket } from '../../../src/features/images/store/bucket.ts';
import { bucketSettings } from '../../../src/features/images/store/settings.ts';
import { serveFiles } from '../../support/image-server.ts';
import { INGOT, launch } from '../../support/processes.ts';
import { KEY } from './minio.ts';
import { minio, replica, useMinio } from './site.ts';

useMinio();

function bucketAt(url: string, env = {}) {
  const bucket = new Bucket(bucketSettings(url, minio.env(env)), [1, 1, 1]);
  onTestFinished(() => bucket.close());
  return bucket;
}

test.each([
  ['key', () => ({ AWS_ACCESS_KEY_ID: 'nobody' }), /403 InvalidAccessKeyId .*Check AWS_ACCESS_KEY_ID/],
  ['secret', () => ({ AWS_SECRET_ACCESS_KEY: 'wrong' }), /403 SignatureDoesNotMatch .*Check AWS_SECRET_ACCESS_KEY/],
  ['session token', () => ({ AWS_SESSION_TOKEN: 'stale' }), /40\d InvalidToken.*AWS_SESSION_TOKEN/],
  ['region', () => ({ AWS_REGION: 'us-west-2' }), /Set AWS_REGION=eu-test-1/],
  ['authority', () => ({ AWS_CA_BUNDLE: undefined }), /certificate is not trusted .*AWS_CA_BUNDLE/],
  ['scheme', () => ({ AWS_ENDPOINT_URL_S3: minio.url.replace('https', 'http') }), /Check .*AWS_ENDPOINT_URL/],
  ['endpoint', async () => ({ AWS_ENDPOINT_URL_S3: (await serveFiles({})).url }), /404\. Check that AWS_ENDPOINT_URL/],
  [
    'endpoint, which answers everything with a page',
    async () => {
      const relay = await minio.relay();
      relay.interfere = (_, response) => response.end('<html></html>');
      return { AWS_ENDPOINT_URL_S3: relay.url };
    },
    /does not answer as S3 does/,
  ],
])('a wrong %s is named', async (_, env, message) => {
  await expect(probeBucket(bucketSettings('s3://images/x', minio.env(await env())))).rejects.toThrow(message);
});

test('wrong settings stop the server and fail the doctor, and neither shows the secret', async () => {
  const refusal = /cannot use the image store s3:\/\/imgaes\/a at https:.*NoSuchBucket.*Create the bucket/;
  const { message } = await replica('s3://imgaes/a').catch((error) => error);
  expect(message).toMatch(refusal);

  const closed = await minio.relay();
  closed.stop();
  await expect(replica('s3://images/a', { env: { AWS_ENDPOINT_URL_S3: closed.url } })).rejects.toThrow(
    /ECONNREFUSED.*Check AWS_ENDPOINT_URL/,
  );

  const flags = ['api', 'agent', 'boot'].flatMap((name) => [`--${name}-addr`, '127.0.0.1:0']);
  const env = minio.env({ INGOT_URL: closed.url });
  const { stdout } = await launch(INGOT, ['doctor', '--image-store', 's3://imgaes/a', ...flags], { env }).exited;
  expect(stdout).toMatch(/^image-store +failed/m);
  expect(stdout).toMatch(refusal);
  expect(message + stdout).not.toContain(KEY.secretAccessKey);
});

test('a busy service and a cut connection are tried again, and a refusal is not', async () => {
  const relay = await minio.relay();
  const bucket = bucketAt('s3://images/retries', { AWS_ENDPOINT_URL_S3: relay.url });
  const faults = [
    (response) => response.writeHead(503).end('<Error><Code>SlowDown</Code></Error>'),
    (response) => response.destroy(),
    (response) => response.writeHead(200, { 'content-length': 9 }).write('cut', () => response.destroy()) || true,
  ];
  relay.interfere = (_, response) => faults[(relay.requests.length - 1) % 4]?.(response);
  const data = randomBytes(100_000);
  await bucket.put('a/b', data);
  expect((await bucket.get('a/b')).equals(data)).toBe(true);
  expect(relay.requests).toHaveLength(8);

  relay.interfere = (_, response) => faults[0](response);
  await expect(bucket.get('a/b')).rejects.toThrow('503 SlowDown');
  expect(relay.requests).toHaveLength(12);

  relay.interfere = undefined;
  const refused = bucketAt('s3://images/retries', { AWS_ENDPOINT_URL_S3: relay.url, AWS_SECRET_ACCESS_KEY: 'wrong' });
  await expect(refused.get('a/b')).rejects.toThrow('403');
  expect(relay.requests).toHaveLength(13);
});

test('https_proxy is used, and the private authority still counts', async () => {
  const asked = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    asked.push(url);
    const onward = connect(Number(new URL(minio.url).port), '127.0.0.1');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    for (const end of [socket, onward]) end.on('error', () => {});
    socket.pipe(onward).pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  vi.stubEnv('https_proxy', `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  vi.stubEnv('no_proxy', 'other.test');
  onTestFinished(() => {
    vi.unstubAllEnvs();
    proxy.close();
  });
  await probeBucket(bucketSettings('s3://images/proxy', minio.env({ AWS_ENDPOINT_URL_S3: 'https://s3.test' })));
  expect(asked).toContain('s3.test:443');
});

test('only a missing object counts as missing', async () => {
  expect(await bucketAt('s3://images').get('nothing')).toBeUndefined();
  await expect(bucketAt('s3://nothing').get('nothing')).rejects.toThrow('NoSuchBucket');
});

test('a listing has every page of its folder, and nothing of a neighbour', async () => {
  const bucket = bucketAt('s3://images/pages');
  const names = Array.from({ length: 1003 }, (_, at) => `${at}`);
  await Promise.all([...names.map((name) => `a/${name}`), 'ab/0'].map((key) => bucket.put(key, Buffer.from(key))));
  const ages = await bucket.ages('a');
  expect([...ages.keys()].sort()).toEqual(names.sort());
  expect([...ages.values()].filter((age) => !(age > -1000 && age < 120_000))).toEqual([]);
});
