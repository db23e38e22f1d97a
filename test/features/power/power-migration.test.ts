import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { knownMigrations } from '../../../src/platform/db/migrate.ts';
import { packagePath } from '../../../src/platform/system/package.ts';
import { createDatabase, sql } from '../../support/database.ts';

const MIGRATION = '011_power.sql';

test('old rows keep what a person confirmed and no more, and their duplicate BMCs open', async () => {
  const url = await createDatabase({ migrated: false });
  const migrate = async (name: string) => sql(url, await readFile(packagePath('migrations', name), 'utf8'));
  for (const name of await knownMigrations()) if (name < '009') await migrate(name);

  const status = { workers: { default: { reinstall: true } } };
  for (const [name, state, reinstall] of [
    ['applied', 'pending', undefined],
    ['confirmed', 'pending', true],
    ['ended', 'failed', true],
    ['retried', 'pending', true],
  ]) {
    const insert =
      "insert into workflows (id, name, state, spec, status, hardware_ids) values ($1, $2, $3, $4, $5, '{}')";
    await sql(url, insert, [randomUUID(), name, state, { reinstall }, status]);
  }
  await sql(
    url,
    "insert into events (kind, record_id, name, type, message) select 'Workflow', id, name, 'retried', '' from workflows where name = 'retried'",
  );
  const byAgent = { wipe: { bmcUser: 'ingot' }, inventory: { bmc: { address: '192.0.2.1' } } };
  for (const [name, address, status] of [
    ['by-agent', 'ipmi://192.0.2.1', byAgent],
    ['duplicate', 'redfish://192.0.2.1:443/redfish/v1', byAgent],
    ['octal', 'ipmi://0300.0.2.1', {}],
  ]) {
    const insert = 'insert into hardware (id, name, spec, status) values ($1, $2, $3, $4)';
    await sql(url, insert, [randomUUID(), name, { bmc: { address } }, status]);
  }

  await migrate(MIGRATION);
  expect(await sql(url, "select name, status from workflows where status->'confirmed' is not null")).toEqual([
    { name: 'confirmed', status: { ...status, confirmed: { at: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/) } } },
  ]);
  expect(await sql(url, "select bmc_ipv4, status->>'reportedBmc' as reported from hardware order by name")).toEqual([
    { bmc_ipv4: '192.0.2.1', reported: 'ipmi://192.0.2.1' },
    { bmc_ipv4: '192.0.2.1', reported: null },
    { bmc_ipv4: '', reported: null },
  ]);
});
