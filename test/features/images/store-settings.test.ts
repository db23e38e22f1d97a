import { expect, test } from 'vitest';
import { bucketSettings } from '../../../src/features/images/store/settings.ts';

const key = { AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'hunter2' };

test.each([
  ['s3://images', {}, { address: 'https://images.s3.us-east-1.amazonaws.com', prefix: '' }],
  [
    's3://a.b.c/x/y/',
    { AWS_DEFAULT_REGION: 'eu-west-1' },
    { url: 's3://a.b.c/x/y', address: 'https://s3.eu-west-1.amazonaws.com/a.b.c', prefix: 'x/y/' },
  ],
  ['s3://images', { AWS_ENDPOINT_URL: 'http://[2001:db8::1]:9000/' }, { address: 'http://[2001:db8::1]:9000/images' }],
  [
    's3://images',
    { AWS_ENDPOINT_URL: 'https://all.example', AWS_ENDPOINT_URL_S3: 'https://s3.example' },
    { address: 'https://s3.example/images' },
  ],
])('%s with %j', (location, env, expected) => {
  expect(bucketSettings(location, { ...key, ...env })).toMatchObject(expected);
});

test.each([
  ['images', {}, 'must be s3://BUCKET'],
  ['s3://id:hunter2@images', {}, 'must be s3://BUCKET'],
  ['s3://images/../other', {}, 'must be s3://BUCKET'],
  ['s3://images', { AWS_SECRET_ACCESS_KEY: '' }, 'needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY'],
  ['s3://images', { AWS_SESSION_TOKEN: 'hunter2\nx' }, 'AWS_SESSION_TOKEN has a line break'],
  ['s3://images', { AWS_ENDPOINT_URL: 'https://id:hunter2@s3.example' }, 'AWS_ENDPOINT_URL must be a URL'],
  ['s3://images', { AWS_ENDPOINT_URL: 's3.example:9000' }, 'AWS_ENDPOINT_URL must be a URL'],
  ['s3://images', { AWS_REGION: 'other.example/' }, 'AWS_REGION must be a name'],
  ['s3://images', { AWS_CA_BUNDLE: '/nonexistent' }, 'cannot read AWS_CA_BUNDLE'],
  ['s3://images', { AWS_CA_BUNDLE: import.meta.filename.replace(/[^/]+$/, 'support.ts') }, 'holds no PEM certificate'],
])('%s with %j is refused, and no secret is shown', (location, env, message) => {
  const read = () => bucketSettings(location, { ...key, ...env });
  expect(read).toThrow(message);
  expect(read).not.toThrow('hunter2');
});
