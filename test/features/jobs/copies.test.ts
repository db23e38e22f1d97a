import { rmSync } from 'node:fs';
import { join } from 'node:path';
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
  await expect
    .poll(async () => (await status('a')).message)
    .toContain(`3 waiting; fetching the image from ${url}: 8.8 KiB of `);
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

  await server.ok('POST', '/rollouts/b/cancel');
  await expect.poll(() => leftovers(server)).toBe(0);
});

it('retries a workflow from the URL once its copy is gone, and installs only the bytes of that copy', async () => {
  const routes = { '/os': OLD_FILE, '/SUMS': (_, response) => response.end(`${sha256(routes['/os']).slice(7)}  os\n`) };
  const { url } = await serveFiles(routes);
  await server.apply([writing('secret-list', `${url}/os`, { checksum: { secret: true } })]);
  await register(server, 'r', plain(2));
  await job('Rollout', 'r', { template: 'secret-list', params: { checksum: `${url}/SUMS` } });
  await expect.poll(async () => (await status('r')).counts.running).toBe(1);
  const [{ workflow }] = (await server.ok('POST', '/rollouts/r/cancel')).status.targets;
  await expect.poll(() => leftovers(server)).toBe(0);

  routes['/os'] = NEW_FILE;
  const disk = await boot('r-0');
  expect((await server.cli(['workflow', 'retry', workflow])).code).toBe(0);
  expect((await reaches(server, `/workflows/${workflow}`, 'failed')).message).toContain(
    `expected ${sha256(OLD_FILE)}, actual ${sha256(NEW_FILE)}`,
  );
  routes['/os'] = OLD_FILE;
  await server.ok('POST', `/workflows/${workflow}/retry`, {});
  await reaches(server, `/workflows/${workflow}`, 'success');
  expectOnDisk(disk, OLD);
});

it('waits for a slow mirror only until the deadline or directDownload, and for its turn only ten minutes', async () => {
  const { url, requests } = await serveFiles({ '/os': stall });
  const params = { image: `${url}/os` };
  const says = (name: string, text: RegExp) => expect.poll(async () => (await status(name)).message).toMatch(text);
  const age = (name: string, minutes: number) =>
    server.sql(
      "update image_copies set created_at = now() - $2 * interval '1 minute' where job_id in (select id from rollouts where name = $1)",
      [name, minutes],
    );
  await register(server, 'slow', plain(8));
  const start = (at: number, more = {}) =>
    job('Rollout', `s${at}`, {
      selector: { pool: 'slow' },
      hardware: [`slow-${at}`, `slow-${at + 4}`],
      params,
      ...more,
    });
  for (const at of [0, 1, 2, 3]) await start(at);
  for (const name of ['s0', 's1', 's2']) await says(name, /2 waiting.*8.8 KiB/);
  await says('s3', /2 waiting.*waiting for its turn/);

  await age('s0', 59);
  await age('s3', 11);
  await says('s3', /1 running.*server cannot: it was busy with other images for 10 minutes/);
  await says('s0', /2 waiting.*8.8 KiB/);
  await age('s0', 61);
  await says('s0', /1 running.*server cannot: it did not get the whole file from .* in 60 minutes/);
  for (const at of [1, 2]) {
    await start(at, { directDownload: true });
    expect((await status(`s${at}`)).message).toBe('0 of 2 succeeded, 1 running, 1 waiting, 6 skipped');
  }
  await expect.poll(() => leftovers(server)).toBe(0);
  expect(requests).toHaveLength(3);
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

it('stores no path in clear, and leaves the fetch to the machines once five replicas have died at it', async () => {
  const { url } = await serveFiles({
    '/hideout/os': stall,
    '/hideout/SUMS': Buffer.from(`${'0'.repeat(64)}  other\n`),
  });
  const stored = () => server.sql('select c::text from image_copies c union all select r::text from rollouts r');
  await register(server, 'i', plain(2));
  await job('Rollout', 'i', { params: { image: `${url}/hideout/hideout`, checksum: `${url}/hideout/SUMS` } });
  expect((await reaches(server, '/rollouts/i', 'stopped')).message).toContain(`${url}/******** has no checksum for`);
  await register(server, 'h', plain(2));
  await job('Rollout', 'h', { params: { image: `${url}/hideout/os` } });
  await expect.poll(async () => (await status('h')).message).toContain(`from ${url}: 8.8 KiB`);
  expect(JSON.stringify([await stored(), await status('i')])).not.toContain('hideout');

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

it('stops waiting for a slow mirror when a claim gets another URL, or directDownload', async () => {
  const { url } = await serveFiles({ '/slow': stall, '/slower': stall });
  await available(server, 'j', plain(2));
  const apply = (file: string, more = {}) => job('Claim', 'j', { count: 2, params: { image: url + file }, ...more });
  const message = async () => (await statusOf(server, '/claims/j')).message;
  await apply('/slow');
  await expect.poll(message).toContain('8.8 KiB');
  const copies = () => server.sql("select source, created_at from image_copies where state = 'importing'");
  const first = await copies();
  await apply('/slow', { paused: true });
  expect(await copies()).toEqual(first);
  await apply('/slower', { paused: false });
  expect(await copies()).toEqual([
    { source: expect.not.stringContaining(first[0].source), created_at: expect.anything() },
  ]);
  await apply('/slower', { directDownload: true });
  expect(await message()).toBe('0 of 2 succeeded');
  expect(await workflowsOf('claim=j')).toHaveLength(2);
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
  await expect.poll(async () => (await statusOf(server, '/claims/g')).message).toContain(`from ${url}: 8.8 KiB`);
  await server.process.kill('SIGKILL');
  routes['/os'] = OLD_FILE;
  await server.sql('update image_contents set lease_until = now() where summary is null');
  await server.restart();
  await expect.poll(async () => (await workflowsOf('claim=g')).length).toBe(2);
  expect([requests.length, await leftovers(server)]).toEqual([3, 1]);
});

// Last, because it leaves the other tests' records unreadable.
it('goes on importing after the key of a waiting copy is lost, and fetches that copy anew', async () => {
  const routes = { '/os': stall, '/other': NEW_FILE };
  const { url } = await serveFiles(routes);
  await server.apply([template('fixed', [{ name: 'write', uses: 'write-image', with: { image: `${url}/os` } }])]);
  await available(server, 'k', plain(2));
  await job('Claim', 'k', { count: 2, template: 'fixed' });
  await expect.poll(async () => (await statusOf(server, '/claims/k')).message).toContain('8.8 KiB');
  await server.process.kill();
  rmSync(join(server.dataDir, 'encryption.key'));
  Object.assign(routes, { '/os': OLD_FILE });
  await server.restart();
  await server.ok('POST', '/keys/rotate', { lost: true });

  await server.apply([record('Image', 'other', { url: `${url}/other` })]);
  await reaches(server, '/images/other', 'ready');
  await expect.poll(async () => (await workflowsOf('claim=k')).length).toBe(2);
  const copies = await server.sql(
    "select c.state, c.secrets from image_copies c join claims on id = job_id where name = 'k'",
  );
  expect(copies).toEqual([{ state: 'ready', secrets: {} }]);
});
