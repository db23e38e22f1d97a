import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { randomImage, SmallDisk } from '../../faults/upkeep/support.ts';
import { serveFiles } from '../../support/image-server.ts';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { plain, record, register, statusOf } from './support.ts';

it('lets each machine fetch an image that the server has no room for', async () => {
  // With the private database on it, less than the reserve is free.
  const disk = new SmallDisk(280);
  onTestFinished(() => disk.remove());
  const server = await TestServer.start({ databaseUrl: null, dataDir: join(disk.path, 'data'), newProcesses: true });
  onTestFinished(() => server.stop());
  const { url } = await serveFiles({ '/os': randomImage(1) });
  await register(server, 'a', plain(2));
  await server.apply([
    template('image', [{ name: 'write', uses: 'write-image', with: { image: `${url}/os` } }]),
    record('Rollout', 'a', { selector: { pool: 'a' }, template: 'image' }),
  ]);
  await expect
    .poll(async () => (await statusOf(server, '/rollouts/a')).message)
    .toMatch(/1 running.*each machine fetches the image itself.*no room for the image/);
});
