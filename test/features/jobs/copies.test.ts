import { afterAll, afterEach, beforeAll, expect, it } from 'vitest';
import { templateOf } from '../../integrations/tinkerbell/support.ts';
import { compressed, dirtyDisk, expectOnDisk, MiB, sampleImage, sha256 } from '../../support/image-files.ts';
import { sendFile, serveFiles } from '../../support/image-server.ts';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { leftovers } from '../images/support.ts';
import { available, plain, reaches, record, register, statusOf } from './support.ts';

const [OLD, NEW] = [sampleImage(), sampleImage()];
const [OLD_FILE, NEW_FILE] = [OLD, NEW].map((image) => compressed('zstd', image));
const writing = (name: string, image: string, parameters: object) =>
  template(name, [{ name: 'write', uses: 'write-image', with: { image, checksum: '{{params.checksum}}' } }], {
    parameters: { checksum: {}, ...parameters },
  });

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ fastSweeps: true });
  await server.apply([writing('image', '{{params.image}}', { image: { required: true } })]);
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const job = (kind: string, name: string, spec: object) =>
  server.apply([record(kind, name, { selector: { pool: name }, template: 'image', ...spec })]);
const status = (name: string) => statusOf(server, `/rollouts/${name}`);
const workflowsOf = async (label: string) => (await server.ok('GET', `/workflows?selector=${label}`)).items;
const stall = (_, response) =>
  response.writeHead(200, { 'content-length': OLD_FILE.length }).write(OLD_FILE.subarray(0, 9000));

async function boot(name: string) {
  const disk = dirtyDisk(16 * MiB);
  await server.startAgent(name, [`/dev/sda=${disk}`]);
  return disk;
}

it('fetches once for a rollout, before any workflow, and installs those bytes though the URL changes', async () => {
  let [served, finish] = [OLD_FILE, () => {}];
  const { url, requests } = await serveFiles({
    '/os': (request, response) => {
      if (served === NEW_FILE) return sendFile(request, response, served);
      stall(request, response);
      finish = () => response.end(OLD_FILE.subarray(9000));
    },
    '/SUMS': (_, response) => response.end(`${sha256(served).slice(7)}  os\n`),
  });
  const names = await register(server, 'a', plain(3));
  const params = { image: `${url}/os`, checksum: `${url}/SUMS` };
  await job('Rollout', 'a', { params, canary: 1, maxParallel: 2 });
  await expect.poll(async () => (await status('a')).message).toContain(`3 waiting; fetching ${url}/os: 8.8 KiB of `);
  expect(await workflowsOf('rollout=a')).toEqual([]);

  finish();
  served = NEW_FILE;
  const disks = await Promise.all(names.map(boot));
  expect((await reaches(server, '/rollouts/a', 'success')).message).toBe('3 of 3 succeeded');
  for (const disk of disks) expectOnDisk(disk, OLD);
  expect(requests.map(({ path }) => path)).toEqual(['/SUMS', '/os']);
  expect((await statusOf(server, '/hardware/a-2')).installed.imageDigest).toBe(sha256(OLD_FILE));
  expect((await server.ok('GET', '/images')).items).toEqual([]);

  await job('Rollout', 'a-again', { selector: { pool: 'a' }, params, maxParallel: 3, reinstall: true });
  await reaches(server, '/rollouts/a-again', 'success');
  for (const disk of disks) expectOnDisk(disk, NEW);
  expect(requests).toHaveLength(4);
  await expect.poll(() => leftovers(server)).toBe(0);
});

it('fails with no workflow for a file that is missing or wrong, keeps its secrets, and fetches again in a retry', async () => {
  const routes = {};
  const { url, requests } = await serveFiles(routes);
  const image = `${url.replace('//', '//me:{{params.password}}@')}/{{params.folder}}/os`;
  await server.apply([writing('private', image, { password: { secret: true }, folder: { secret: true } })]);
  await register(server, 'b', plain(2));
  const params = { password: 'hunter2', folder: 'hideout', checksum: sha256(OLD_FILE) };
  await job('Rollout', 'b', { template: 'private', params });
  const waited = await server.cli(['rollout', 'wait', 'b']);
  expect(waited).toMatchObject({ code: 1, stderr: expect.stringMatching(/could not fetch the image: .* 404/) });

  routes['/hideout/os'] = NEW_FILE;
  await server.ok('POST', '/rollouts/b/retry');
  const stopped = await reaches(server, '/rollouts/b', 'stopped');
  expect(stopped.targets[0].message).toContain('Checksum mismatch');
  expect(await workflowsOf('rollout=b')).toEqual([]);
  const stored = await server.sql('select image_copies::text from image_copies');
  expect(JSON.stringify([waited, stopped, stored])).not.toMatch(/hunter2|hideout/);

  routes['/hideout/os'] = OLD_FILE;
  await server.ok('POST', '/rollouts/b/retry');
  const disk = await boot('b-0');
  await expect.poll(async () => (await status('b')).counts).toMatchObject({ success: 1, running: 1 });
  expectOnDisk(disk, OLD);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill(`Basic ${btoa('me:hunter2')}`));

  const { targets } = (await server.ok('POST', '/rollouts/b/cancel')).status;
  await expect.poll(() => leftovers(server)).toBe(0);
  await expect(server.ok('POST', `/workflows/${targets[1].workflow}/retry`, {})).rejects.toThrow('no longer keeps');
});

it('lets each machine fetch a URL that refuses the server, and says so', async () => {
  const { url, requests } = await serveFiles({
    '/os': (request, response, earlier) =>
      earlier ? sendFile(request, response, OLD_FILE) : response.writeHead(403).end(),
  });
  const names = await register(server, 'c', plain(2));
  await job('Rollout', 'c', { params: { image: `${url}/os` } });
  const said = /each machine fetches the image itself, because the server cannot: .* 403/;
  await expect.poll(async () => (await status('c')).message).toMatch(said);
  const disks = await Promise.all(names.map(boot));
  await reaches(server, '/rollouts/c', 'success');
  for (const disk of disks) expectOnDisk(disk, OLD);
  expect(requests).toHaveLength(3);
  expect(JSON.stringify((await workflowsOf('rollout=c'))[0].status.warnings)).toMatch(said);
});

it('gives up on a web server that never answers it, and fetches nothing for a machine alone or with directDownload', async () => {
  const { url, requests } = await serveFiles({ '/silent': () => {} });
  const params = { image: `${url}/silent` };
  await register(server, 'alone', plain(1));
  await register(server, 'direct', plain(2));
  await register(server, 'd', plain(2));
  await job('Rollout', 'alone', { params });
  const args = ['-l', 'pool=direct', '-t', 'image', '-p', `image=${params.image}`, '--direct-download', '--yes'];
  expect((await server.cli(['rollout', 'create', 'direct', ...args])).stdout).toContain('1 running');
  expect((await status('alone')).message).toBe('0 of 1 succeeded, 1 running');

  await job('Rollout', 'd', { params });
  await expect.poll(async () => (await status('d')).message).toMatch(/1 running.*server cannot: .*no answer/);
  expect(requests).toHaveLength(1);
});

it('hides the path from viewers, and leaves the fetch to the machines once five replicas have died at it', async () => {
  const { url } = await serveFiles({ '/private/os': stall });
  await register(server, 'h', plain(2));
  await job('Rollout', 'h', { params: { image: `${url}/private/os` } });
  await expect.poll(async () => (await status('h')).message).toContain('/private/os: 8.8 KiB');
  const { token } = await server.ok('POST', '/tokens', { name: 'watcher', role: 'viewer' });
  const { body } = await server.api('GET', '/rollouts/h', undefined, { authorization: `Bearer ${token}` });
  expect(body.status.message).toContain(`fetching ${url}/********: 8.8 KiB`);

  await server.sql("update image_copies set tries = 5 where state = 'importing'");
  await server.sql('delete from image_contents where summary is null');
  await expect.poll(async () => (await status('h')).message).toMatch(/1 running.*server cannot: it began 5 times/);
});

it('fetches each URL that machines share, even far apart in the list, and none that only one has', async () => {
  const { url, requests } = await serveFiles(Object.fromEntries([...'xyzabcd'].map((os) => [`/${os}`, OLD_FILE])));
  await server.apply([writing('by-label', `${url}/{{hardware.labels.os}}`, {})]);
  const labels = [...'zxyxyabzcd'].map((os) => ({ os }));
  await register(server, 'e', labels);
  await job('Rollout', 'e', { template: 'by-label', maxParallel: 10 });
  await expect.poll(async () => (await status('e')).counts.running).toBe(10);
  expect(requests.map(({ path }) => path)).toEqual(['/x', '/y', '/z']);
  await server.ok('POST', '/rollouts/e/cancel');
});

it("fetches once for a claim of Tinkerbell's template, and afresh for members that join later", async () => {
  const routes = { '/os': OLD_FILE };
  const { url, requests } = await serveFiles(routes);
  const environment = { DEST_DISK: '/dev/sda', IMG_URL: `${url}/os` };
  await server.apply([templateOf('hook', [{ image: 'quay.io/tinkerbell/actions/image2disk', environment }])]);
  const names = await available(server, 'f', plain(4));
  await job('Claim', 'f', { template: 'hook', count: 2 });
  const first = await Promise.all(names.slice(0, 2).map(boot));
  await reaches(server, '/claims/f', 'ready');
  for (const disk of first) expectOnDisk(disk, OLD);
  expect(requests).toHaveLength(1);

  routes['/os'] = NEW_FILE;
  await job('Claim', 'f', { template: 'hook', count: 4 });
  const later = await Promise.all(names.slice(2).map(boot));
  await reaches(server, '/claims/f', 'ready');
  for (const disk of later) expectOnDisk(disk, NEW);
  expect(requests).toHaveLength(2);
  await expect.poll(() => leftovers(server)).toBe(0);
});

it("shows a claim's fetch and its failure, and fetches again in a retry and after the server is killed", async () => {
  const routes = {};
  const { url, requests } = await serveFiles(routes);
  await available(server, 'g', plain(2));
  await job('Claim', 'g', { count: 2, params: { image: `${url}/os` } });
  expect((await reaches(server, '/claims/g', 'failed')).message).toMatch(
    /^2 of 2 failed; g-0: .*could not fetch.* 404/,
  );

  routes['/os'] = stall;
  await server.ok('POST', '/claims/g/retry');
  await expect.poll(async () => (await statusOf(server, '/claims/g')).message).toContain(`fetching ${url}/os: 8.8 KiB`);
  await server.process.kill('SIGKILL');
  routes['/os'] = OLD_FILE;
  await server.sql('update image_contents set lease_until = now() where summary is null');
  await server.restart();
  await expect.poll(async () => (await workflowsOf('claim=g')).length).toBe(2);
  expect([requests.length, await leftovers(server)]).toEqual([3, 1]);
});
