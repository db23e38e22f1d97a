import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { freeMachines } from '../../../src/features/hardware/free.ts';
import { bmcUsersAt, readHardware } from '../../../src/features/hardware/store.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { createDatabase, runMigrations, sql } from '../../support/database.ts';

test('statuses of version 0.1.0 read back whole, and a power-off that was under way still keeps claims away', async () => {
  const url = await createDatabase({ migrated: false });
  await runMigrations(url, (name) => name < '009');
  const inventory = { disks: [{ serial: 'S1' }], nics: [], bmc: { address: '192.0.2.9' } };
  const statuses = {
    bare: {},
    seen: { standing: 'accepted', address: '192.0.2.1', firmware: 'uefi', inventory },
    stopping: { standing: 'accepted', address: '192.0.2.2' },
  };
  const ids = {};
  for (const [name, status] of Object.entries(statuses)) {
    ids[name] = randomUUID();
    await sql(url, "insert into hardware (id, name, spec, status) values ($1, $2, '{}', $3)", [
      ids[name],
      name,
      status,
    ]);
  }
  await sql(url, "insert into power_requests (id, hardware_id, request, holds) values ($1, $1, '{}', true)", [
    ids.stopping,
  ]);
  await runMigrations(url, (name) => name > '009');

  const db = new Database(url, createLog('silent'));
  onTestFinished(() => db.close());
  const rows = await readHardware(db, Object.values(ids));
  expect(Object.fromEntries(rows.map(({ name, status }) => [name, status]))).toEqual(statuses);
  expect(await bmcUsersAt(db, ['192.0.2.9'])).toMatchObject([{ name: 'seen', reported: '192.0.2.9' }]);
  expect(await freeMachines(db, {}, false)).toMatchObject([{ id: ids.seen }]);
});
