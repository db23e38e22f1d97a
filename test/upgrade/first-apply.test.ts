import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { findPostgres } from '../../src/platform/db/postgres-programs.ts';
import { packagePath } from '../../src/platform/system/package.ts';
import { storedSecret } from '../platform/records/site.ts';
import { createDatabase, sql } from '../support/database.ts';
import { hardware, macFor } from '../support/records.ts';
import { TestServer } from '../support/server.ts';

const dump = packagePath('test/upgrade/dumps/0.1.0');
const keyFile = join(dump, 'throwaway-key.txt');
const CREATED = ['created', 'created'];
const LABELLED = ['labelled', 'labelled team=a'];
/** Copies of the dump's machine whose password is hunter2, with their events as version 0.1.0 wrote them. */
const EVENTS = {
  untouched: [CREATED, LABELLED],
  'changed-later': [CREATED, LABELLED],
  changed: [CREATED, ['bmc-set', 'its BMC is ipmi://127.0.9.2, as admin, with a new password']],
  'events-pruned': [LABELLED],
};
const names = Object.keys(EVENTS);
const specOf = (name: string, password: string) => ({
  interfaces: [{ mac: macFor(0x100 + names.indexOf(name)) }],
  bmc: { address: `ipmi://127.0.9.${names.indexOf(name)}`, username: 'admin', password },
});

let server: TestServer;
beforeAll(async () => {
  const databaseUrl = await createDatabase({ migrated: false });
  const flags = ['-q', '-1', '-v', 'ON_ERROR_STOP=1', '-f', join(dump, 'database.sql')];
  execFileSync(join(findPostgres(), 'psql'), [...flags, databaseUrl]);
  for (const [name, events] of Object.entries(EVENTS)) {
    const [id, spec] = [randomUUID(), { arch: 'aarch64', hostname: 'old', ...specOf(name, '********') }];
    await sql(
      databaseUrl,
      `insert into hardware (id, name, labels, revision, spec, secrets)
       select $1, $2, '{"team": "a"}', 2, $3, secrets from hardware where name = 'managed'`,
      [id, name, spec],
    );
    for (const event of events)
      await sql(
        databaseUrl,
        "insert into events (kind, record_id, name, type, message) values ('Hardware', $1, $2, $3, $4)",
        [id, name, ...event],
      );
  }
  server = await TestServer.start({ databaseUrl, args: ['--key-file', keyFile] });
});
afterAll(() => server.stop());

const apply = async (name: string, password: string) =>
  (await server.apply([hardware(name, specOf(name, password))])).items[0].result;
const passwordOf = (name: string) => storedSecret(server, 'hardware', name, 'bmcPassword', keyFile);

it('removes nothing, and sets a password that differs from the one that a file gave before the upgrade', async () => {
  expect(await apply('untouched', 'new')).toBe('updated');
  expect(await passwordOf('untouched')).toBe('new');
  expect(await server.ok('GET', '/hardware/untouched')).toMatchObject({
    metadata: { labels: { team: 'a' } },
    spec: { arch: 'aarch64', hostname: 'old' },
  });
});

it.each(['changed', 'events-pruned'])('keeps the password of %s until its file has a new one', async (name) => {
  await server.apply(`name,mac\n${name},${specOf(name, '').interfaces[0]?.mac}`);
  for (const _ of [1, 2]) expect(await apply(name, 'factory')).toBe('unchanged');
  expect(await passwordOf(name)).toBe('hunter2');
  await apply(name, 'new');
  expect(await passwordOf(name)).toBe('new');
});

it('keeps a password that was changed between the upgrade and the first apply', async () => {
  await server.ok('POST', '/hardware/changed-later/set-bmc', { password: 'own' });
  expect([await apply('changed-later', 'hunter2'), await passwordOf('changed-later')]).toEqual(['unchanged', 'own']);
});
