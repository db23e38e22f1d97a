import { randomBytes } from 'node:crypto';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Namespace } from '../features/netboot/support/namespace.ts';
import { writeBootImage } from '../features/netboot/support/site.ts';
import { AGENT } from '../support/processes.ts';
import { hardware, template } from '../support/records.ts';
import { TestServer } from '../support/server.ts';
import { rowsOf, type Terminal, terminal } from './cli.ts';

// A host with no way out, on which the server runs its own PostgreSQL.
let offline: Namespace;
let server: TestServer;
let ingot: Terminal;
beforeAll(async () => {
  offline = await Namespace.create();
  await offline.ip('link add eth1 up type bridge', 'address add 192.0.2.1/24 dev eth1');
  server = await TestServer.start({ host: '0.0.0.0', prefix: offline.enter, databaseUrl: null });
  ingot = terminal(server);
});
afterAll(async () => {
  await server?.stop();
  await offline?.close();
});

async function failures(as: Terminal, flags = '') {
  const { code, stdout } = await as.attempt(`doctor --no-probe${flags}`);
  const failed = rowsOf(stdout).filter(({ result }) => result === 'failed');
  expect(code).toBe(failed.length > 0 ? 1 : 0);
  return Object.fromEntries(failed.map(({ check, finding }) => [check, finding]));
}

test('before a server starts, the self-check names a missing database, a taken port and the missing boot image', async () => {
  const another = terminal(server, { env: { INGOT_URL: undefined, DATABASE_URL: 'postgres://127.0.0.1:5999/ingot' } });
  expect(await failures(another, ` --data-dir new --boot-addr ${server.addresses.boot}`)).toEqual({
    server: expect.stringContaining('ingot server'),
    database: expect.stringContaining('127.0.0.1:5999'),
    ports: expect.stringContaining(`--boot-addr ${server.addresses.boot} is in use`),
    'boot-files': expect.stringContaining('there is no boot image'),
  });
});

test('a boot image that was carried over is checked file by file, and not built again', async () => {
  await writeBootImage(server.dataDir);
  await rm(join(server.dataDir, 'boot/x86_64/snponly.efi'));
  expect(await failures(ingot)).toEqual({ 'boot-files': expect.stringContaining('snponly.efi') });
  await writeBootImage(server.dataDir);
  expect(await ingot.run('init --mode proxy --interface eth1 --no-ssh-key --yes')).not.toContain('built');
  expect(await failures(ingot)).toEqual({});
});

test('a simulated server is provisioned from a local image', async () => {
  const image = randomBytes(1 << 20)
    .fill(0, 0, 510)
    .fill(Buffer.of(0x55, 0xaa), 510, 512);
  const disk = await ingot.save('disk.img', Buffer.alloc(4 << 20));
  const install = template('install', [
    { name: 'write', uses: 'write-image', with: { image: 'os' } },
    { name: 'restart', uses: 'reboot' },
  ]);
  await ingot.save('os.raw', image);
  await ingot.save('site.json', JSON.stringify([hardware('trial'), install]));
  await ingot.run('image add os os.raw');
  await ingot.run('apply -f site.json');
  const env = await ingot.json('hardware agent-env trial');
  offline.start([process.execPath, AGENT, '--disk', `/dev/sda=${disk}`], { env });
  await ingot.run('workflow create -t install -r trial --wait');
  expect((await readFile(disk)).subarray(0, image.length).equals(image)).toBe(true);
});
