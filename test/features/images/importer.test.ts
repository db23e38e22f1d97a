import { afterAll, beforeAll, expect, test } from 'vitest';
import { compressed, partitionedImage, scratchFile, sha256 } from '../../support/image-files.ts';
import { sendFile, serveFiles } from '../../support/image-server.ts';
import { TestServer } from '../../support/server.ts';
import { leftovers, plannedInstall } from './support.ts';

const file = compressed('zstd', partitionedImage());

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

const apply = (name: string, spec: object, labels = {}) =>
  server.apply([{ kind: 'Image', metadata: { name, labels }, spec }]);
const wait = (name: string, ...flags: string[]) => server.cli(['image', 'wait', name, ...flags]);
const statusOf = async (name: string) => (await server.ok('GET', `/images/${name}`)).status;
const stall = (_, response) => response.writeHead(200, { 'content-length': file.length }).write(file.subarray(0, 9000));

test('an applied image is fetched once, and its password is used but never shown', async () => {
  const { url, requests } = await serveFiles({ '/os': file });
  await apply('private', { url: `${url.replace('//', '//me:hunter2@')}/os` });
  expect((await wait('private')).stdout).toContain(sha256(file));
  const { stdout: exported } = await server.cli(['image', 'get', 'private', '-o', 'yaml']);
  expect(exported + (await server.api('GET', '/events')).text).not.toContain('hunter2');
  expect((await server.apply(exported)).items[0].result).toBe('unchanged');
  const masked = `${url.replace('//', '//me:********@')}/os`;
  await expect(apply('private', { url: `${masked}2` })).rejects.toThrow('is masked');

  await apply('private', { url: masked }, { team: 'a' });
  expect((await statusOf('private')).state).toBe('ready');
  expect((await server.cli(['image', 'refresh', 'private'])).code).toBe(0);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill(`Basic ${btoa('me:hunter2')}`));
});

test('a slip in the URL fails with its reason, and taking it back loses nothing', async () => {
  const { url, requests } = await serveFiles({ '/os': file });
  await apply('slip', { url: `${url}/os` });
  await wait('slip');
  await apply('slip', { url: `${url}/so` });
  expect(await wait('slip')).toMatchObject({ code: 1, stderr: expect.stringContaining('answered 404') });
  await expect(plannedInstall(server, { image: 'slip' })).rejects.toThrow('its state is failed');
  await apply('slip', { url: `${url}/os` });
  expect(await statusOf('slip')).toMatchObject({ state: 'ready', digest: sha256(file) });
  expect(requests).toHaveLength(2);
});

test('an import shows its progress, and ends when its record is deleted', async () => {
  const { url } = await serveFiles({ '/os': stall });
  await apply('slow', { url: `${url}/os` });
  await expect.poll(async () => (await statusOf('slow')).progress).toEqual({ bytes: 9000, totalBytes: file.length });
  expect(await wait('slow', '--timeout', '200ms')).toMatchObject({ code: 1, stderr: expect.stringContaining('still') });
  await server.ok('DELETE', '/images/slow');
  await expect.poll(() => leftovers(server)).toBe(0);
});

test.each(['SIGTERM', 'SIGKILL'] as const)('an import is taken up again after %s', async (signal) => {
  const { url, requests } = await serveFiles({
    '/os': (request, response, earlier) => (earlier ? sendFile(request, response, file) : stall(request, response)),
  });
  await apply(signal, { url: `${url}/os` });
  await expect.poll(() => requests.length).toBe(1);
  await server.process.kill(signal);
  if (signal === 'SIGKILL') await server.sql('update image_contents set lease_until = now() where summary is null');
  await server.restart();
  expect((await wait(signal)).code).toBe(0);
  expect(await leftovers(server)).toBe(0);
});

test('an exported upload waits for its file', async () => {
  await apply('own', { file: 'own.img' }, { team: 'a' });
  expect((await wait('own')).stderr).toContain('ingot image add own FILE');
  expect((await server.cli(['image', 'add', 'own', scratchFile(file)])).code).toBe(0);
  expect(await server.ok('GET', '/images/own')).toMatchObject({
    metadata: { labels: { team: 'a' } },
    status: { state: 'ready' },
  });
});

test.each([
  [{}, 'exactly one of url, official and file'],
  [{ official: 'debian13' }, 'debian-13'],
  [{ url: 'ftp://images.example/os' }, 'must be an HTTP(S) URL'],
])('the spec %j is refused', async (spec, message) => {
  await expect(apply('bad', spec)).rejects.toThrow(message);
});
