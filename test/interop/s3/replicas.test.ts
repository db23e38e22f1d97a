import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { plannedInstall } from '../../features/images/support.ts';
import { expectOnDisk, MiB, scratchFile } from '../../support/image-files.ts';
import { serveFiles } from '../../support/image-server.ts';
import { KEY, outage } from './minio.ts';
import {
  addImage,
  beside,
  doctor,
  emptyCache,
  expectInstall,
  imageStatus,
  inDatabase,
  minio,
  replica,
  useMinio,
} from './site.ts';

useMinio();

test('an image that one replica stored in S3 installs through another', async () => {
  const first = await replica('s3://images/two', { env: { INGOT_LOG_LEVEL: 'debug' } });
  // Another address of the same bucket.
  const second = await beside(first, 's3://images/two/', { AWS_ENDPOINT_URL_S3: (await minio.relay()).url });
  const data = await addImage(first, 'base');
  expect(await inDatabase(first)).toBe(0);
  expect(await minio.frames('two')).toHaveLength((await first.sql('select from image_blobs')).length);

  await expectInstall(second, 'base', data);
  expect(await doctor(first)).toBe(`ok: s3://images/two at ${minio.url} can be written and read. `);
  expect(await minio.objects('two/probes')).toEqual([]);
  expect(first.process.printed.stderr).not.toContain(KEY.secretAccessKey);
});

test('while S3 is down a server restarts and installs what it has cached, and other installs wait', async () => {
  const relay = await minio.relay();
  const server = await replica('s3://images/down', { env: { AWS_ENDPOINT_URL_S3: relay.url } });
  const data = await addImage(server, 'base');
  relay.interfere = outage;
  await server.process.kill();
  await server.restart();
  expect(server.process.printed.stderr).toContain('starting without the image store');
  await expectInstall(server, 'base', data);
  expect(await doctor(server)).toMatch(/^failed: cannot use the image store/);
  expect(await server.cli(['image', 'add', 'other', scratchFile(randomBytes(2 * MiB))])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('cannot use the image store'),
  });
  expect((await server.api('GET', '/images/other')).status).toBe(404);

  emptyCache(server);
  const installing = (await plannedInstall(server, { image: 'base' })).run();
  await expect.poll(() => server.process.printed.stderr).toContain('cannot read an image');
  expect((await imageStatus(server, 'base')).state).toBe('ready');
  relay.interfere = undefined;
  expectOnDisk((await installing).disk, data);

  // A silent service holds up no stop, and the import is left for another replica.
  const before = relay.requests.length;
  relay.interfere = ({ method, url }) => method === 'PUT' && /[0-9a-f]{64}$/.test(url);
  const { url } = await serveFiles({ '/os': randomBytes(2 * MiB) });
  await server.apply([{ kind: 'Image', metadata: { name: 'applied' }, spec: { url: `${url}/os` } }]);
  await expect.poll(() => relay.requests.slice(before).join()).toMatch(/PUT \S*[0-9a-f]{64}/);
  expect((await server.process.kill()).code).toBe(0);
  relay.interfere = undefined;
  await server.restart();
  await expect.poll(async () => (await imageStatus(server, 'applied')).state).toBe('ready');
});

test('images move into S3 and back, and never to where a running replica cannot read them', async () => {
  const url = 's3://images/move';
  const plain = await replica(undefined);
  const old = await addImage(plain, 'old');
  expect((await plain.cli(['image', 'move', 's3'])).stderr).toContain('Start the server with --image-store');
  expect(await doctor(plain)).toBe('');

  const relay = await minio.relay();
  const server = await beside(plain, url, { AWS_ENDPOINT_URL_S3: relay.url });
  await expect.poll(() => doctor(server)).toMatch(/^failed: a replica on .* runs without the site's --image-store/m);
  expect((await server.cli(['image', 'move', 's3'])).stderr).toContain('Restart it with that flag first');
  const meanwhile = await addImage(server, 'meanwhile');
  expect(await minio.frames('move')).toEqual([]);
  await plain.process.kill();
  expect(await doctor(server)).toMatch(/^ok.*\nwarning: some images are still in the database/);

  const all = await inDatabase(server);
  let puts = 0;
  relay.interfere = (request, response) => request.method === 'PUT' && ++puts > 6 && outage(request, response);
  expect((await server.cli(['image', 'move', 's3'])).stderr).toContain('cannot use the image store');
  relay.interfere = undefined;
  expect(await inDatabase(server)).toSatisfy((left) => left > 0 && left < all);
  emptyCache(server);
  await expectInstall(server, 'old', old);
  expect((await server.cli(['image', 'move', 's3'])).stdout).toContain('Every image is in S3');
  expect([await inDatabase(server), (await minio.frames('move')).length]).toEqual([0, all]);

  await expect(plain.restart()).rejects.toThrow(
    `the site keeps images in ${url}, and this server has no --image-store`,
  );
  emptyCache(server);
  expect((await server.cli(['image', 'move', 'database'])).stdout).toContain('Every image is in the database');
  await server.process.kill();
  emptyCache(plain);
  await plain.restart();
  await expectInstall(plain, 'old', old);
  await expectInstall(plain, 'meanwhile', meanwhile);
});

test('a site changes its bucket only for a copy of it, or when told that it is lost', async () => {
  const first = await replica('s3://images/here');
  const data = await addImage(first, 'base');
  await expect(beside(first, 's3://images/there')).rejects.toThrow(
    /the site keeps images in s3:\/\/images\/here, and s3:\/\/images\/there at .* is not that store/,
  );

  for (const path of await minio.objects('here'))
    await minio.call('PUT', path.replace('here', 'there'), await minio.call('GET', path));
  const second = await beside(first, 's3://images/there');
  await expectInstall(second, 'base', data);
  // The first still runs with the old bucket, where the second would not find what it wrote.
  const before = await minio.frames('here');
  await addImage(first, 'late');
  expect(await minio.frames('here')).toEqual(before);
  expect(await doctor(first)).toContain('failed: the site keeps images in s3://images/there');

  expect(await doctor(await beside(first, 'database'))).toContain('failed: this server cannot read base,');
});
