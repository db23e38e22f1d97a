import { once } from 'node:events';
import { copyFileSync, renameSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { TestServer } from '../../support/server.ts';
import { addNode, QUICK } from '../lifecycle/site.ts';
import { statusOf } from '../lifecycle/support.ts';

test('a replica without the key leaves power, wipes and imports to one that has it, and counts no failure', async () => {
  const keyFileIn = (server: TestServer) => join(server.directory, 'encryption.key');
  const first = await TestServer.start({ args: QUICK });
  onTestFinished(() => first.stop());
  const [switched, wiped] = [await addNode(first, 'switched'), await addNode(first, 'wiped')];
  onTestFinished(() => void [switched, wiped].map((node) => node.close()));
  const mirror = createServer((request, response) => request.url === '/missing' && response.writeHead(404).end());
  await once(mirror.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void mirror.close().closeAllConnections());
  const image = (name: string, login = '') => ({
    kind: 'Image',
    metadata: { name },
    spec: { url: `http://${login}127.0.0.1:${(mirror.address() as AddressInfo).port}/${name}` },
  });
  await first.apply([image('private', 'user:password@')]);
  const [{ file }] = await first.sql("select value->>'file' as file from settings where name = 'encryption-key'");
  await first.process.kill();
  renameSync(file, keyFileIn(first));
  // As when the lease of the dead replica's import has run out.
  await first.sql('update images set import_id = null');

  const keyless = await TestServer.start({ databaseUrl: first.databaseUrl, args: QUICK });
  onTestFinished(() => keyless.stop());
  await keyless.ok('POST', '/hardware/wiped/accept', { confirm: true });
  await keyless.ok('POST', '/hardware/switched/power', { operation: 'on' });
  const request = async () => (await keyless.ok('GET', '/hardware/switched/power')).items[0];
  await expect.poll(async () => (await request()).message).toContain('encryption key');
  expect((await request()).state).toBe('pending');
  expect((await keyless.api('POST', '/hardware/switched/check-bmc', {})).status).toBe(503);
  expect((await statusOf(keyless, 'switched')).power).toBeUndefined();
  expect(await keyless.sql('select progress from power_requests')).toEqual([{ progress: {} }]);
  // Imports are taken oldest first.
  await keyless.apply([image('missing')]);
  const stateOf = async (name: string) => (await keyless.ok('GET', `/images/${name}`)).status.state;
  await expect.poll(() => stateOf('missing')).toBe('failed');
  expect(await stateOf('private')).toBe('importing');
  await keyless.process.kill();

  copyFileSync(keyFileIn(first), file);
  await first.restart();
  await expect.poll(() => switched.commands).toEqual(['on']);
  await expect.poll(() => statusOf(first, 'wiped')).toMatchObject({ phase: 'available', wipe: { tries: 1 } });
});
