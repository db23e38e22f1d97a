import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, expect, it } from 'vitest';
import { dirtyDisk, MiB, sampleImage, scratchFile, sha256 } from '../../support/image-files.ts';
import { sendFile, serveFiles } from '../../support/image-server.ts';
import { script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { leftovers } from '../images/support.ts';
import { available, plain, reaches, record, register, statusOf } from '../jobs/support.ts';
import { setStatus } from '../lifecycle/support.ts';

let server: TestServer;
const [OLD, NEW] = [sampleImage(), sampleImage()];
const write = { name: 'write', uses: 'write-image', with: { image: '{{params.image}}' } };
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([template('image', [write], { parameters: { image: { required: true } } })]);
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const ingot = async (...args: string[]) => {
  const result = await server.cli(args);
  expect(result.code, result.stderr).toBe(0);
  return result;
};
const upload = (name: string, content: Buffer) => ingot('image', 'add', name, scratchFile(content), '--replace');
const rollout = (name: string, spec: object) =>
  server.apply([record('Rollout', name, { selector: { pool: name }, template: 'image', ...spec })]);
const status = (name: string) => statusOf(server, `/rollouts/${name}`);

/** Starts the machine's agent, and gives the function that reads the digest of its disk. */
async function boot(name: string) {
  const disk = dirtyDisk(16 * MiB);
  await server.startAgent(name, [`/dev/sda=${disk}`]);
  return () => sha256(readFileSync(disk));
}

/** Lets the canary succeed, and leaves the rollout paused. */
async function runCanary(name: string) {
  await server.ok('POST', `/rollouts/${name}/pause`);
  await boot(`${name}-0`);
  await expect.poll(async () => (await status(name)).counts.success).toBe(1);
}

it('installs the image that its canary ran after a refresh, and lets that content go at its end', async () => {
  let served = OLD;
  const { url } = await serveFiles({ '/os.raw': (request, response) => sendFile(request, response, served) });
  await ingot('image', 'add', 'os', `${url}/os.raw`);
  await register(server, 'a', plain(2));
  await rollout('a', { params: { image: 'os' }, canary: 1 });
  await runCanary('a');

  served = NEW;
  await ingot('image', 'refresh', 'os');
  // The library collects after each change. This content is needed by nothing, so its end shows that it has.
  await upload('other', OLD);
  await ingot('image', 'delete', 'other');
  await expect.poll(() => leftovers(server)).toBeLessThan(2);

  const resumed = await ingot('rollout', 'resume', 'a');
  const disk = await boot('a-1');
  await reaches(server, '/rollouts/a', 'success');
  expect(disk()).toBe(sha256(OLD));
  expect(resumed.stderr).toContain('ignores the changes to the image os');
  expect((await ingot('rollout', 'get', 'a')).stdout).toContain(`os (${sha256(OLD)})`);
  await expect.poll(() => server.sql('select from approvals')).toEqual([]);
  await ingot('image', 'refresh', 'os');
  await expect.poll(() => leftovers(server)).toBe(0);
});

it('keeps the defaults and the Secret values that it was approved with, also in a retry', async () => {
  const say = 'echo "{{params.colour}} {{params.shape}} {{params.token}} {{secrets.join.ca}}" | tr a-z A-Z';
  const parameters = { colour: {}, shape: { default: 'round' }, token: { secret: true } };
  await server.apply([
    template('say', [script('say', say)], { parameters }),
    record('Secret', 'join', { data: { token: 'first-token', ca: 'first-ca' } }),
  ]);
  await server.ok('PATCH', '/defaults', { colour: 'crimson' });
  await register(server, 'b', plain(1));
  await rollout('b', { template: 'say', params: { token: { secret: 'join', key: 'token' } } });
  await server.ok('POST', `/workflows/${(await status('b')).targets[0].workflow}/cancel`);
  await reaches(server, '/rollouts/b', 'failed');

  await server.ok('PATCH', '/defaults', { colour: 'blue', shape: 'square' });
  await server.apply([record('Secret', 'join', { data: { token: 'second-token', ca: 'second-ca' } })]);
  const retried = await ingot('rollout', 'retry', 'b');
  const stored = await server.sql(
    "select r::text from pg_tables, lateral query_to_xml('table ' || tablename, false, false, '') r where schemaname = 'public' and tablename <> 'image_blobs'",
  );
  await server.startAgent('b-0');
  const { targets } = await reaches(server, '/rollouts/b', 'success');
  expect((await ingot('workflow', 'logs', targets[0].workflow)).stdout).toContain('CRIMSON ROUND FIRST-TOKEN FIRST-CA');
  expect(retried.stderr).toContain('the default colour, the default shape, the secret join/token, the secret join/ca');
  expect(JSON.stringify(stored)).not.toMatch(/crimson|first-token|first-ca/);
});

it('holds later machines to the file that the first one downloaded from a URL', async () => {
  let served = OLD;
  const { url } = await serveFiles({ '/os.raw': (request, response) => sendFile(request, response, served) });
  await register(server, 'c', plain(3));
  await rollout('c', { params: { image: `${url}/os.raw` }, canary: 1, directDownload: true });
  await runCanary('c');
  served = NEW;
  await server.ok('POST', '/rollouts/c/resume');
  const disk = await boot('c-1');
  await expect.poll(async () => (await status('c')).targets[1].state).toMatch(/success|failed/);
  const { state, targets } = await status('c');
  expect([state, targets[1].message]).toEqual(['stopped', expect.stringContaining(sha256(OLD).slice(7))]);

  served = OLD;
  await server.ok('POST', '/rollouts/c/retry');
  await expect.poll(async () => (await status('c')).counts.success).toBe(2);
  expect(disk()).toBe(sha256(OLD));
});

it('pins an image whose name depends on the machine, and refuses one that changed after the preview', async () => {
  await server.apply([template('by-label', [{ ...write, with: { image: 'os-{{hardware.labels.os}}' } }])]);
  await upload('os-x', OLD);
  await upload('os-y', OLD);
  await register(server, 'd', [{ os: 'x' }, { os: 'y' }]);
  const spec = { selector: { pool: 'd' }, template: 'by-label' };
  const { listedAt } = await server.ok('POST', '/rollouts/preview', { spec });
  await upload('os-y', NEW);
  await expect(rollout('d', { ...spec, approvedAt: listedAt })).rejects.toThrow('os-y has changed since');
  await rollout('d', spec);
  await upload('os-y', OLD);
  await boot('d-0');
  const disk = await boot('d-1');
  await reaches(server, '/rollouts/d', 'success');
  expect(disk()).toBe(sha256(NEW));
});

it('goes on with a rollout that has no approval, as the version before left it, and pins it', async () => {
  await upload('left', OLD);
  await register(server, 'e', plain(2));
  await rollout('e', { params: { image: 'left' } });
  await runCanary('e');
  await server.sql(`
    delete from approvals where rollout_id = (select id from rollouts where name = 'e');
    update rollouts set status = status - 'images' where name = 'e'`);
  await expect.poll(async () => (await status('e')).images).toEqual([{ name: 'left', digest: sha256(OLD) }]);
  await upload('left', NEW);
  await server.ok('POST', '/rollouts/e/resume');
  const disk = await boot('e-1');
  await reaches(server, '/rollouts/e', 'success');
  expect(disk()).toBe(sha256(OLD));
});

it('does not resume an exported rollout with another image of that name', async () => {
  await upload('moved', OLD);
  await register(server, 'f', plain(1));
  await rollout('f', { params: { image: 'moved' }, paused: true });
  const exported = await server.ok('GET', '/rollouts/f');
  await server.ok('DELETE', '/rollouts/f');
  await upload('moved', NEW);
  await server.apply([exported]);
  await expect(server.ok('POST', '/rollouts/f/resume')).rejects.toThrow('the library does not hold that');
  await upload('moved', OLD);
  expect((await server.ok('POST', '/rollouts/f/resume')).status.counts.running).toBe(1);
});

it('skips a machine that was released since its list was made', async () => {
  await available(server, 'g', plain(1));
  await rollout('g', { template: 'hello', paused: true });
  const wipe = { id: 'w', reason: 'release', state: 'done', requestedAt: new Date(Date.now() + 1000).toISOString() };
  await setStatus(server, 'g-0', { wipe });
  const { targets } = (await server.ok('POST', '/rollouts/g/resume')).status;
  expect(targets).toMatchObject([{ state: 'skipped', message: 'wiped since the list was made' }]);
});

it("says when a claim's new members get another image than its present ones", async () => {
  await upload('cluster', OLD);
  await available(server, 'h', plain(3));
  await boot('h-0');
  await ingot('claim', 'create', 'h', '-l', 'pool=h', '-t', 'image', '-p', 'image=cluster', '--wait');
  expect((await ingot('claim', 'grow', 'h', '2')).stderr).not.toContain('new members');
  await upload('cluster', NEW);
  expect((await ingot('claim', 'grow', 'h', '3')).stderr).toContain("new members get today's content of cluster");
  expect((await server.cli(['claim', 'replace', 'h', 'h-0'])).stderr).toContain("today's content of cluster");
});

it('refuses to retry a workflow whose image is no longer in the library', async () => {
  await upload('brief', OLD);
  await register(server, 'i', plain(1));
  await server.apply([record('Workflow', 'i', { template: 'image', hardware: 'i-0', params: { image: 'brief' } })]);
  await ingot('workflow', 'cancel', 'i');
  await ingot('workflow', 'retry', 'i');
  await ingot('workflow', 'cancel', 'i');
  await ingot('image', 'delete', 'brief');
  await expect(server.ok('POST', '/workflows/i/retry', {})).rejects.toThrow('brief has been changed or deleted');
});
