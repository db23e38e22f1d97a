import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { plannedInstall } from '../../features/images/support.ts';
import { plain, record, register, statusOf } from '../../features/jobs/support.ts';
import { createDatabase } from '../../support/database.ts';
import { sampleImage, sha256 } from '../../support/image-files.ts';
import { serveFiles } from '../../support/image-server.ts';
import { template } from '../../support/records.ts';
import type { TestServer } from '../../support/server.ts';
import { outage } from './minio.ts';
import { addImage, beside, doctor, emptyCache, expectInstall, imageStatus, minio, replica, useMinio } from './site.ts';

useMinio();

const soon = { env: { INGOT_IMAGE_STORE_RETENTION: '1s' } };
const stateOf = (server: TestServer, name: string) => async () => (await imageStatus(server, name)).state;
const folderOf = async (server: TestServer, image: string) =>
  (
    await server.sql('select f.name from image_folders f join images i using (content_id) where i.name = $1', [image])
  )[0].name;

/** Waits until the server has twice thought about deleting that folder. */
async function sweptTwice(server: TestServer, folder: string) {
  const query = 'select checked_at::text from image_folders where name = $1 and checked_at > unused_since';
  const times = new Set();
  await expect
    .poll(async () => {
      for (const { checked_at } of await server.sql(query, [folder])) times.add(checked_at);
      return times.size;
    })
    .toBeGreaterThan(1);
}

/** A new database with what the server's backup holds. */
async function restored(server: TestServer, file: string, name: string) {
  const [dataDir, databaseUrl] = [join(server.directory, name), await createDatabase({ migrated: false })];
  mkdirSync(dataDir);
  const result = await server.cli(['restore', file, '--data-dir', dataDir], { env: { DATABASE_URL: databaseUrl } });
  expect(result.code, result.stderr).toBe(0);
  return { dataDir, databaseUrl };
}

test("a lost object comes back from a replica's cache, or else its image fails until it is put back", async () => {
  const first = await replica('s3://images/lost');
  const second = await beside(first, 's3://images/lost');
  const data = await addImage(first, 'base');
  const frames = await minio.frames('lost');
  const pathOf = (digest: string) => frames.find((path) => path.endsWith(digest.slice(7)));
  const { chunks } = JSON.parse(`${await minio.call('GET', pathOf((await imageStatus(first, 'base')).index))}`);
  const [missing, damaged] = chunks.map(({ digest }) => pathOf(digest));
  const sound = await minio.call('GET', missing);
  await minio.call('DELETE', missing);
  await minio.call('PUT', damaged, 'rot');
  await expectInstall(second, 'base', data);
  expect(await doctor(first)).toMatch(/^ok[^\n]*$/);
  for (const path of frames) expect(sha256(await minio.call('GET', path)).slice(7)).toBe(path.slice(-64));

  emptyCache(first);
  emptyCache(second);
  await minio.call('DELETE', missing);
  expect(await doctor(first)).toContain('failed: parts of base are missing or damaged in s3://images/lost');
  await expect.poll(stateOf(first, 'base')).toBe('failed');
  expect((await imageStatus(first, 'base')).message).toContain('missing or damaged in S3');
  await expect(plannedInstall(first, { image: 'base' })).rejects.toThrow('is not ready');

  await minio.call('PUT', missing, sound);
  expect(await doctor(first)).toMatch(/^ok[^\n]*$/);
  await expect.poll(stateOf(first, 'base')).toBe('ready');

  await minio.call('PUT', damaged, 'rot');
  expect((await first.cli(['image', 'move', 'database'])).stderr).toContain('but the missing or damaged parts of base');
  await expect.poll(stateOf(first, 'base')).toBe('failed');
  await addImage(first, 'base', data);
  await expectInstall(second, 'base', data);
});

test("a rollout's machines fetch a URL themselves if S3 loses the server's copy, or cannot take it", async () => {
  const relay = await minio.relay();
  const server = await replica('s3://images/job', { env: { AWS_ENDPOINT_URL_S3: relay.url } });
  const { url } = await serveFiles({ '/os': sampleImage() });
  await server.apply([template('url', [{ name: 'write', uses: 'write-image', with: { image: `${url}/os` } }])]);
  const rollOut = async (pool: string) => {
    await register(server, pool, plain(2));
    await server.apply([record('Rollout', pool, { selector: { pool }, template: 'url' })]);
    return async () => (await statusOf(server, `/rollouts/${pool}`)).message;
  };

  const first = await rollOut('a');
  await expect.poll(() => server.sql('select state from image_copies')).toEqual([{ state: 'ready' }]);
  emptyCache(server);
  await minio.call('DELETE', (await minio.frames('job'))[0]);
  await doctor(server);
  await expect.poll(first).toMatch(/each machine fetches the image itself.*missing or damaged in S3/);

  relay.interfere = outage;
  await expect.poll(await rollOut('b')).toMatch(/each machine fetches the image itself.*cannot use the image store/);
});

test('a deleted image leaves the bucket after the retention, and takes nothing else with it', async () => {
  const [server, neighbour] = [await replica('s3://images/both', soon), await replica('s3://images/both')];
  const data = await addImage(server, 'base');
  await addImage(neighbour, 'base', data);
  const [folder, kept] = [await folderOf(server, 'base'), await folderOf(neighbour, 'base')];
  await minio.call('PUT', `images/both/${folder}/notes.txt`, "someone else's");

  for (const each of [server, neighbour]) await each.ok('DELETE', '/images/base');
  // The same frames again, while the old ones are being deleted.
  await addImage(server, 'again', data);
  await expect.poll(() => minio.objects(`both/${folder}`)).toEqual([`images/both/${folder}/notes.txt`]);
  emptyCache(server);
  await expectInstall(server, 'again', data);
  await expect.poll(() => neighbour.sql('select from image_folders where unused_since is not null')).toHaveLength(1);
  expect(await doctor(neighbour)).toMatch(/^ok[^\n]*$/);
  expect(await minio.frames(`both/${kept}`)).toHaveLength((await server.sql('select from image_blobs')).length);
});

test('a restored database finds its images or says which are gone, and deletes none that it inherited', async () => {
  const url = 's3://images/restore';
  const original = await replica(url, soon);
  const data = await addImage(original, 'kept');
  await addImage(original, 'pruned');
  const [kept, pruned] = [await folderOf(original, 'kept'), await folderOf(original, 'pruned')];
  const file = join(original.directory, 'backup.tar');
  const env = { DATABASE_URL: original.databaseUrl };
  const { stdout } = await original.cli(['backup', file, '--data-dir', original.dataDir], { env });
  expect(stdout).toContain(`It does not hold the images that are in ${url}`);
  await original.ok('DELETE', '/images/pruned');
  await expect.poll(() => minio.objects(`restore/${pruned}`)).toEqual([]);
  await original.process.kill();

  const place = await restored(original, file, 'copy');
  await expect(replica(undefined, place)).rejects.toThrow(`the site keeps images in ${url}`);
  const copy = await replica(url, { ...soon, ...place });
  await expect.poll(stateOf(copy, 'pruned')).toBe('failed');
  await expectInstall(copy, 'kept', data);

  const frames = await minio.objects(`restore/${kept}`);
  await copy.ok('DELETE', '/images/kept');
  await sweptTwice(copy, kept);
  expect(await minio.objects(`restore/${kept}`)).toEqual(frames);
  expect(await doctor(copy)).toMatch(new RegExp(`^warning: .* date from before a restore.*${kept}`, 'm'));
});

test('a site does not delete an image while a copy of its database still uses it', async () => {
  const url = 's3://images/copy';
  const original = await replica(url, { env: { INGOT_IMAGE_STORE_RETENTION: '8s' } });
  await addImage(original, 'base');
  const folder = await folderOf(original, 'base');
  const frames = await minio.frames(`copy/${folder}`);
  const file = join(original.directory, 'backup.tar');
  await original.cli(['backup', file, '--data-dir', original.dataDir], { env: { DATABASE_URL: original.databaseUrl } });
  const copy = await replica(url, { ...soon, ...(await restored(original, file, 'copy')) });

  await original.ok('DELETE', '/images/base');
  await sweptTwice(original, folder);
  expect(await minio.frames(`copy/${folder}`)).toEqual(frames);
  await copy.process.kill();
  await expect.poll(() => minio.objects(`copy/${folder}`)).toEqual([]);
});
