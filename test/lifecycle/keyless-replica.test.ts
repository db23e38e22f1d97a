import { copyFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { TestServer } from '../support/server.ts';
import { addNode, QUICK } from './site.ts';
import { statusOf } from './support.ts';

test('a replica without the key leaves power and wipes to one that has it, and counts no failure', async () => {
  const keyFileIn = (server: TestServer) => join(server.directory, 'encryption.key');
  const first = await TestServer.start({ args: QUICK });
  onTestFinished(() => first.stop());
  const [switched, wiped] = [await addNode(first, 'switched'), await addNode(first, 'wiped')];
  onTestFinished(() => void [switched, wiped].map((node) => node.close()));
  const [{ file }] = await first.sql("select value->>'file' as file from settings where name = 'encryption-key'");
  await first.process.kill();
  renameSync(file, keyFileIn(first));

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
  await keyless.process.kill();

  copyFileSync(keyFileIn(first), file);
  await first.restart();
  await expect.poll(() => switched.commands).toEqual(['on']);
  await expect.poll(() => statusOf(first, 'wiped')).toMatchObject({ phase: 'available', wipe: { tries: 1 } });
});
