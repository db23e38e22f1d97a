import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import * as client from '../../src/apps/client/index.ts';
import { recordSchema } from '../../src/contract/schema/record.ts';
import { findPostgres } from '../../src/platform/db/postgres-programs.ts';
import { packagePath } from '../../src/platform/system/package.ts';
import { createDatabase, sql } from '../support/database.ts';
import { TestServer } from '../support/server.ts';

const dumps = packagePath('test/upgrade/dumps');
const kinds = Object.values(client).filter((each) => 'plural' in each);
const COLUMNS = `select table_name, column_name, udt_name, is_nullable, generation_expression
  from information_schema.columns where table_schema = 'public' order by 1, 2`;

// A released version's dump never changes, so a failure here asks for a migration. Before the release, run make-dump.ts.
it.each(readdirSync(dumps))('opens the database of version %s', async (version) => {
  const file = (name: string) => join(dumps, version, name);
  const databaseUrl = await createDatabase({ migrated: false });
  execFileSync(join(findPostgres(), 'psql'), [
    '-q',
    '-1',
    '-v',
    'ON_ERROR_STOP=1',
    '-f',
    file('database.sql'),
    databaseUrl,
  ]);
  const server = await TestServer.start({ databaseUrl, args: ['--key-file', file('throwaway-key.txt')] });
  onTestFinished(() => server.stop());
  expect(await server.sql(COLUMNS)).toEqual(await sql(await createDatabase(), COLUMNS));

  const found = [];
  for await (const record of server.client.lines('/export')) {
    recordSchema(kinds.find(({ kind }) => kind === record.kind)).parse(record);
    found.push(`${record.kind} ${record.metadata.name}`);
  }
  expect(found).toEqual(expect.arrayContaining(readFileSync(file('records.txt'), 'utf8').trim().split('\n')));
  expect((await server.api('GET', '/workflows/done/logs')).text).toContain('checked');

  await server.ok('POST', '/hardware/waiting/resume');
  await server.ok('POST', '/workflows/waiting/retry');
  await server.startAgent('waiting');
  expect((await server.cli(['workflow', 'wait', 'waiting'])).code).toBe(0);
});
