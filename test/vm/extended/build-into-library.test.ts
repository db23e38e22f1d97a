import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { INGOT, launch } from '../../support/processes.ts';
import { TestServer } from '../../support/server.ts';
import { scratch } from '../../worker-agent/disk/fixtures.ts';

test('a built image goes into the library, which can inspect it, and nothing stays on the host', async () => {
  const server = await TestServer.start();
  onTestFinished(() => server.stop());
  const cache = scratch();
  const env = { INGOT_URL: server.url, INGOT_TOKEN: server.token, INGOT_CACHE_DIR: cache };
  const build = (...args: string[]) =>
    launch(INGOT, ['image', 'build', 'debian-13', '--sector-size', '4096', ...args], { env }).exited;

  expect((await build('--package', 'no-such-package')).stderr).toMatch(
    /no-such-package.*Check the names given with --package/s,
  );

  expect(await build()).toMatchObject({ code: 0, stdout: expect.stringContaining('debian-13-4k is ready') });
  const { status } = await server.ok('GET', '/images/debian-13-4k');
  expect(status).toMatchObject({ state: 'ready', table: 'gpt', sectorSize: 4096, system: { firmware: ['uefi'] } });
  expect(status.system.unchecked).toBeUndefined();
  expect(readdirSync(cache)).toEqual([]);

  expect((await build()).stderr).toMatch(/^error: image "debian-13-4k" exists already/);
});
