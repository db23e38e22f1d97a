import { createHash, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { BLOB_PATH } from '../../../src/contract/protocol/image.ts';
import { PART_PATH } from '../../../src/contract/protocol/sharing.ts';
import { actions } from '../../../worker-agent/src/actions/index.ts';
import { mappedDisks } from '../../../worker-agent/src/disk/mapped-disks.ts';
import { asAgent, bootLink, libraryStatus } from '../../support/boot-port.ts';
import {
  compressed,
  dirtyDisk,
  expectOnDisk,
  expectUnbootable,
  expectUntouched,
  MiB,
  partitionedImage,
  sampleImage,
  scratchFile,
  sha256,
  tool,
  toQcow2,
} from '../../support/image-files.ts';
import { serveFiles } from '../../support/image-server.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { leftovers, plannedInstall, plannedWorkflow } from './support.ts';

const image = partitionedImage();
const zstd = compressed('zstd', image);
const qcow2 = readFileSync(toQcow2(image, '-c'));

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

const cli = (...args: string[]) => server.cli(['image', ...args]);
const statusOf = async (name: string) => (await server.ok('GET', `/images/${name}`)).status;

async function add(name: string, raw: Buffer, query = {}) {
  return (await server.client.request('POST', `/images/${name}/upload`, { raw, query: { file: name, ...query } }))
    .status;
}

test('an image is fetched once, installs exactly on a dirty disk, and its digest is recorded', async () => {
  const { url, requests } = await serveFiles({ '/os.zst': zstd, '/SUMS': `${sha256(zstd).slice(7)}  os.zst\n` });
  const args = ['add', 'base', `${url}/os.zst`, '--checksum', `${url}/SUMS`];
  expect((await cli(...args)).stdout).toContain(`${sha256(zstd)}, verified`);
  expect(await cli(...args)).toMatchObject({ code: 0, stderr: expect.stringContaining('there already') });
  expect(await statusOf('base')).toMatchObject({ state: 'ready', size: 16 * MiB, dataBytes: 5 * MiB, table: 'gpt' });
  expect((await cli('list')).stdout).toMatch(/^base +ready +16.0 MiB/m);

  const { name, run } = await plannedInstall(server, { image: 'base', checksum: sha256(zstd) });
  const { disk, status } = await run();
  expect(status.state).toBe('success');
  expectOnDisk(disk, image);
  expect(status.actions[0].outputs).toEqual({ digest: sha256(zstd) });
  expect((await server.ok('GET', `/hardware/${name}`)).status.installed.imageDigest).toBe(sha256(zstd));
  expect(requests.map(({ path }) => path)).toEqual(['/SUMS', '/os.zst']);
});

describe('an uploaded file installs exactly', () => {
  const dense = Buffer.concat([randomBytes(11 * MiB), Buffer.alloc(2 * MiB), randomBytes(1001)]);
  test.each([
    ['raw, of several chunks and an odd length', () => [dense, dense]],
    ['smaller than a chunk', () => [dense.subarray(0, 700), Buffer.concat([dense.subarray(0, 700)], MiB)]],
    ['xz in blocks', () => [tool('xz', ['-1c', '-T2', '--block-size=1500000'], image), image]],
    [
      'a qcow2 that must be read twice',
      () => {
        const path = toQcow2(image);
        // Writing after a snapshot puts new tables behind the old data.
        tool('qemu-img', ['snapshot', '-c', 'before', path]);
        tool('qemu-io', ['-c', 'write -P 7 8M 64k', path]);
        return [readFileSync(path), Buffer.from(image).fill(7, 8 * MiB, 8 * MiB + 65_536)];
      },
    ],
  ])('%s', async (_, make) => {
    const [file, content] = make();
    expect((await add('uploaded', file, { replace: true })).digest).toBe(sha256(file));
    const { disk } = await (await plannedInstall(server, { image: 'uploaded' })).run();
    expectOnDisk(disk, content);
  });
});

const sha512 = createHash('sha512').update(qcow2).digest('hex');
const rocky = 'Rocky-9-GenericCloud-Base.latest.x86_64.qcow2';
test.each([
  [
    'debian-13',
    'x86_64',
    '/trixie/latest/debian-13-generic-amd64.qcow2',
    '/trixie/latest/SHA512SUMS',
    `${sha512}  FILE`,
  ],
  [
    'ubuntu-24.04',
    'aarch64',
    '/releases/noble/release/ubuntu-24.04-server-cloudimg-arm64.img',
    '/releases/noble/release/SHA256SUMS',
    `${'0'.repeat(64)} *other.img\n${sha256(qcow2).slice(7)} *FILE`,
  ],
  [
    'rocky-9',
    'x86_64',
    `/9/images/x86_64/${rocky}`,
    `/9/images/x86_64/${rocky}.CHECKSUM`,
    `# FILE: ${qcow2.length} bytes\nSHA256 (FILE) = ${sha256(qcow2).slice(7)}`,
  ],
])('%s for %s comes from a mirror, checked against its list', async (name, arch, file, list, lines) => {
  const { url } = await serveFiles({ [file]: qcow2, [list]: `${lines.replaceAll('FILE', basename(file))}\n` });
  expect((await cli('add', name, '--arch', arch, '--mirror', `${url}/`)).stdout).toContain(
    `${sha256(qcow2)}, verified`,
  );
});

describe('a bad source stores nothing', () => {
  test.each([
    ['a wrong checksum', zstd, ['--checksum', sha256('other')], `expected ${sha256('other')}, actual ${sha256(zstd)}`],
    ['a truncated download', zstd.subarray(0, -999), [], 'truncated or corrupt'],
    ['a truncated raw image', image.subarray(0, 12 * MiB), [], 'The image is truncated'],
    ['a 404', undefined, [], 'answered 404'],
  ])('%s', async (_, file, flags, message) => {
    const { url } = await serveFiles({ '/os': file });
    const result = await cli('add', 'bad', `${url}/os`, ...flags);
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
    expect((await server.api('GET', '/images/bad')).status).toBe(404);
    expect(await server.sql('select from image_contents where summary is null')).toEqual([]);
  });

  test.each([
    [['bad', scratchFile(Buffer.alloc(40 * MiB, '<html>'))], 1, 'is a web page'],
    [['bad', scratchFile(Buffer.alloc(0))], 1, 'is empty'],
    [['bad', 'debain-13'], 1, 'no such file. Did you mean "debian-13"?'],
    [['bad', '.'], 1, 'it is a directory'],
    [['bad name', scratchFile(zstd)], 1, 'must be letters'],
    [['ubuntu-2404'], 2, 'Did you mean "ubuntu-24.04"?'],
  ])('bad arguments, case %#', async (args, code, message) => {
    expect(await cli('add', ...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });

  test('an interrupted add', async () => {
    const { url } = await serveFiles({ '/os': (_, response) => response.write(randomBytes(12 * MiB)) });
    const adding = server.launchCli(['image', 'add', 'bad', `${url}/os`]);
    const unfinished = async () =>
      (await server.sql('select from image_blobs join image_contents on id = content_id where summary is null')).length;
    await expect.poll(unfinished).toBeGreaterThan(0);
    await expect.poll(() => adding.printed.stderr).toMatch(/\d MiB/);
    await adding.kill('SIGINT');
    await expect.poll(unfinished).toBe(0);
    expect((await server.api('GET', '/images/bad')).status).toBe(404);
  });
});

test('a workflow keeps the content that it was created with, and its image cannot be deleted', async () => {
  const routes = { '/latest': zstd };
  const { url } = await serveFiles(routes);
  await cli('add', 'moving', `${url}/latest`);
  const { name, run } = await plannedInstall(server, { image: 'moving' });
  expect((await cli('add', 'moving', scratchFile(image))).stderr).toContain('--replace');

  routes['/latest'] = zstd.subarray(0, 5000);
  expect((await cli('refresh', 'moving')).code).toBe(1);
  expect(await statusOf('moving')).toMatchObject({ state: 'ready', digest: sha256(zstd), inUseBy: 1 });
  routes['/latest'] = sampleImage();
  expect((await cli('refresh', 'moving')).stdout).toContain(sha256(routes['/latest']));
  expect(await cli('delete', 'moving')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`in use by ${name}`),
  });

  expectOnDisk((await run()).disk, image);
  expect((await cli('delete', 'moving')).code).toBe(0);
  await expect.poll(() => leftovers(server)).toBe(0);
  const stored = (await server.sql('select distinct substr(digest, 8) as name from image_blobs')).map(
    (row) => row.name,
  );
  await expect.poll(() => readdirSync(join(server.dataDir, 'image-cache')).sort()).toEqual(stored.sort());
});

test('a workflow is refused for what the library knows already', async () => {
  await add('amd', zstd, { arch: 'x86_64' });
  await expect(plannedInstall(server, { image: 'adm' })).rejects.toThrow(/no image .*adm.*Did you mean .*amd/);
  await expect(plannedInstall(server, { image: 'rocky-10' })).rejects.toThrow('ingot image add rocky-10');
  await expect(plannedInstall(server, { image: 'amd' }, { arch: 'aarch64' })).rejects.toThrow('is for x86_64');
  await expect(plannedInstall(server, { image: 'amd', checksum: sha256('x') })).rejects.toThrow(sha256(zstd));
  await expect(plannedInstall(server, { image: 'http://:80/os.img' })).rejects.toThrow('URL with a host');
  const { warnings } = await plannedInstall(server, { image: 'http://localhost:9/os.img' });
  expect(warnings).toContainEqual(expect.objectContaining({ message: expect.stringContaining('is loopback') }));
});

describe('serving', () => {
  const content = sampleImage();
  let index: string;
  beforeAll(async () => {
    ({ index } = await add('served', content));
  });
  const lastChunk = async () => {
    const [{ data }] = await server.sql('select data from image_blobs where digest = $1', [index]);
    return JSON.parse(data).chunks.at(-1).digest;
  };

  test('another replica, with a data directory of its own, has the image', async () => {
    const other = await TestServer.start({ databaseUrl: server.databaseUrl });
    onTestFinished(() => other.stop());
    const { disk } = await (await plannedInstall(server, { image: 'served' })).run(other);
    expectOnDisk(disk, content);
  });

  test.each([
    ['an index', () => BLOB_PATH + index],
    ['a part', () => `${PART_PATH}${index}/0`],
  ])('%s goes only to a machine that is installing the image, and only over TLS', async (_, path) => {
    const envFor = async (image: string) => server.agentEnv((await plannedInstall(server, { image })).name);
    const [installing, other] = [await envFor('served'), await envFor('https://images.example/os')];
    const callers = [{ ...other, INGOT_AGENT_TOKEN: '' }, other, installing];
    expect(await Promise.all(callers.map((env) => libraryStatus(server, env, path())))).toEqual([401, 404, 200]);
    const plain = await fetch(server.bootUrl + path(), { headers: asAgent(installing).headers });
    expect([plain.status, plain.statusText]).toEqual([403, expect.stringContaining('ingot os build')]);
  });

  test('neither the image nor the credential crosses the network in clear, and a cut transfer is repeated', async () => {
    const random = randomBytes(8 * MiB);
    await add('random', random);
    const link = await bootLink(server, { cutAfter: 2 * MiB });
    const { name, run } = await plannedInstall(server, { image: 'random' });
    const env = { ...(await server.agentEnv(name)), INGOT_AGENT_BOOT_URL: link.url };
    expectOnDisk((await run(server, { env })).disk, random);
    expect(link.cuts).toBe(1);
    const crossed = Buffer.concat(link.crossed);
    expect(crossed.length).toBeGreaterThan(random.length);
    // Random data is not compressed, so it would be there as it is.
    for (const at of [0, 2, 6]) expect(crossed.includes(random.subarray(at * MiB + 100, at * MiB + 132))).toBe(false);
    expect(crossed.includes(env.INGOT_AGENT_TOKEN)).toBe(false);
  });

  test('an agent takes nothing from a server with another certificate', async () => {
    const other = await TestServer.start();
    onTestFinished(() => other.stop());
    const { name } = await plannedInstall(server, { image: 'served' });
    const disk = dirtyDisk(16 * MiB);
    await server.startAgent(name, [`/dev/sda=${disk}`], { INGOT_AGENT_BOOT_URL: other.bootUrl });
    await expect.poll(async () => (await server.cli(['workflow', 'logs', name])).stdout).toContain('certificate');
    await server.stopClients();
    expectUntouched(disk);
  });

  test('an agent that cannot fetch it over TLS is stopped before an earlier action erases its disk', async () => {
    const { name } = await plannedWorkflow(server, [
      { uses: 'wipe', with: { method: 'quick' } },
      { uses: 'write-image', with: { image: 'served' } },
    ]);
    const disk = dirtyDisk(16 * MiB);
    const host = { inBootImage: false, disks: mappedDisks([`/dev/sda=${disk}`]) };
    onTestFinished(simulateAgent(await server.agentEnv(name), { host, actions: [...actions.values()] }).powerOff);
    const message = async () => (await server.ok('GET', `/workflows/${name}`)).status.message;
    await expect.poll(message).toMatch(/lacks TLS for images.*ingot os build/);
    expectUntouched(disk);
  });

  test('a disk that is too small is left untouched', async () => {
    const { run } = await plannedInstall(server, { image: 'served' });
    const { disk, status } = await run(server, { disk: dirtyDisk(15 * MiB) });
    expect(status.message).toContain('too small');
    expectUntouched(disk);
  });

  test.each([
    ['changed', (data) => Buffer.from(data).fill(1, 50, 60)],
    ['empty', () => Buffer.of()],
    ['longer', (data) => Buffer.concat([data, data])],
  ])('a cached chunk that is %s is replaced from the database', async (_, damage) => {
    const path = join(server.dataDir, 'image-cache', (await lastChunk()).slice(7));
    const sound = readFileSync(path);
    writeFileSync(path, damage(sound));
    expectOnDisk((await (await plannedInstall(server, { image: 'served' })).run()).disk, content);
    expect(sha256(readFileSync(path))).toBe(sha256(sound));
  });

  test('a chunk that is damaged in the database too never boots', async () => {
    const big = randomBytes(16 * MiB);
    const [{ data }] = await server.sql('select data from image_blobs where digest = $1', [
      (await add('big', big)).index,
    ]);
    const { digest } = JSON.parse(data).chunks.at(-1);
    await server.sql("update image_blobs set data = 'rot' where digest = $1", [digest]);
    writeFileSync(join(server.dataDir, 'image-cache', digest.slice(7)), 'rot');
    const { disk, status } = await (await plannedInstall(server, { image: 'big' })).run();
    expect(status.message).toContain(`expected ${digest}, actual ${sha256('rot')}`);
    if (status.diskWritten) expectUnbootable(disk);
    else expectUntouched(disk);
  });
});
