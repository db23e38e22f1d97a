import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { plannedWorkflow } from '../../features/images/support.ts';
import {
  compressed,
  dirtyDisk,
  expectOnDisk,
  expectUnbootable,
  expectUntouched,
  MiB,
  sampleImage,
  sha256,
  tool,
} from '../../support/image-files.ts';
import { sendFile, serveFiles } from '../../support/image-server.ts';
import { TestServer } from '../../support/server.ts';

const image = sampleImage();
const file = compressed('zstd', image);

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

test('an EFI, swap and root layout comes through the server as written', async () => {
  const partitions = [
    { name: 'esp', type: 'efi', size: '8MiB' },
    { name: 'swap', type: 'swap', size: '4M' },
    { name: 'root', size: 'rest' },
  ];
  const filesystems = { esp: 'vfat', swap: 'swap', root: 'ext4' };
  const formats = Object.entries(filesystems).map(([partition, filesystem]) => ({
    uses: 'format',
    with: { partition, filesystem },
  }));
  const { run } = await plannedWorkflow(server, [{ uses: 'partition', with: { partitions } }, ...formats]);
  const { disk, status } = await run(server, { disk: dirtyDisk(32 * MiB) });

  expect(status.state).toBe('success');
  const found = JSON.parse(tool('sfdisk', ['--json', disk])).partitiontable.partitions.map(({ name, start, size }) => [
    name,
    size / 2048,
    String(
      tool('blkid', ['-p', '-O', String(start * 512), '-S', String(size * 512), '-sTYPE', '-ovalue', disk]),
    ).trim(),
  ]);
  expect(found).toEqual([
    ['esp', 8, 'vfat'],
    ['swap', 4, 'swap'],
    ['root', 18, 'ext4'],
  ]);
});

test('a layout that no disk could hold is refused at submission', async () => {
  const partitions = [{ size: '60%' }, { size: '50%' }];
  await expect(plannedWorkflow(server, [{ uses: 'partition', with: { partitions } }])).rejects.toThrow(
    /400.*add up to 110%.*with.partitions/,
  );
});

test('a wrong checksum fails each attempt with both digests, and the machine does not restart', async () => {
  const { url } = await serveFiles({ '/os': file });
  const write = {
    uses: 'write-image',
    with: { image: `${url}/os`, checksum: sha256('x') },
    retries: 1,
    backoff: '1ms',
  };
  const { disk, status } = await (await plannedWorkflow(server, [write, { uses: 'reboot' }])).run();

  const attempt = {
    state: 'failed',
    message: expect.stringContaining(`expected ${sha256('x')}, actual ${sha256(file)}`),
  };
  expect(status).toMatchObject({ state: 'failed', actions: [{ attempts: [attempt, attempt] }, { attempts: [] }] });
  expectUnbootable(disk);
});

test('a mirror that is not ready, then busy, then cut costs one retry of that action alone', async () => {
  const { url } = await serveFiles({
    '/os': (request, response, earlier) =>
      earlier < 3
        ? response.writeHead(earlier ? 503 : 404).end()
        : sendFile(request, response, file, { cutAfter: earlier === 3 ? file.length >> 1 : undefined }),
  });
  const write = {
    uses: 'write-image',
    with: { image: `${url}/os`, checksum: sha256(file) },
    retries: 1,
    backoff: '1ms',
  };
  const { disk, status } = await (await plannedWorkflow(server, [{ uses: 'wipe' }, write])).run();

  expect(status.actions.map(({ attempts }) => attempts.map(({ state }) => state))).toEqual([
    ['success'],
    ['failed', 'success'],
  ]);
  expectOnDisk(disk, image);
});

test('an install leaves three data disks alone, and a wipe of all records each serial but the kept one', async () => {
  const { url } = await serveFiles({ '/os': file });
  const serials = ['data-1', 'system', 'data-2', 'data-3'];
  const attempt = async (actions: object[]) => {
    const files = serials.map(() => dirtyDisk(16 * MiB));
    const disks = files.map((path, at) => `/dev/sd${'abcd'[at]}=${path},serial=${serials[at]}`);
    const { name, run } = await plannedWorkflow(server, actions, { disks: [{ serial: 'system' }] });
    expect((await run(server, { disks })).status.state).toBe('success');
    const { erasures } = (await server.ok('GET', `/hardware/${name}`)).status;
    return { files, erased: erasures.map(({ serial, method }) => `${serial} ${method}`).sort() };
  };

  const install = await attempt([{ uses: 'wipe' }, { uses: 'write-image', with: { image: `${url}/os` } }]);
  expect(install.erased).toEqual(['system quick']);
  expectOnDisk(install.files[1], image);
  for (const at of [0, 2, 3]) expectUntouched(install.files[at]);

  const wipe = await attempt([{ uses: 'wipe', with: { all: true, method: 'zero', keep: [{ serial: 'data-3' }] } }]);
  expect(wipe.erased).toEqual(['data-1 zero', 'data-2 zero', 'system zero']);
  expect(wipe.files.map((path) => readFileSync(path).equals(Buffer.alloc(16 * MiB)))).toEqual([
    true,
    true,
    true,
    false,
  ]);
  expectUntouched(wipe.files[3]);
});
