import { expect, onTestFinished, test } from 'vitest';
import { groupKind } from '../../../src/features/claims/groups.ts';
import { Database, savepoint } from '../../../src/platform/db/database.ts';
import { watchRecords } from '../../../src/platform/records/watch.ts';
import { createRecord } from '../../../src/platform/records/write.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { createDatabase } from '../../support/database.ts';

const spec = { policy: 'affinity', topologyKey: 'rack' };

async function database() {
  const db = new Database(await createDatabase(), createLog('silent'));
  onTestFinished(() => db.close());
  return db;
}

test.each([
  ['at a gap', 3_600_000, (db) => db.notifications.publishGap()],
  ['by itself', 20, () => {}],
])('a watch sends the changes whose notifications were lost, and only those, %s', async (_, heartbeatMs, nudge) => {
  const db = await database();
  for (const name of ['changed', 'deleted', 'same'])
    await db.transaction((tx) => createRecord(tx, groupKind, { name, spec }));
  const stop = new AbortController();
  const seen = [];
  const watching = (async () => {
    for await (const { type, record } of watchRecords(db, groupKind, {}, stop.signal, heartbeatMs))
      if (type !== 'heartbeat') seen.push(record?.metadata.name ?? type);
  })();
  await expect.poll(() => seen).toEqual(['changed', 'deleted', 'same', 'synced']);

  await db.query(
    `update placement_groups set labels = '{"a": "b"}' where name = 'changed'; delete from placement_groups where name = 'deleted'`,
  );
  nudge(db);
  await expect.poll(() => seen.slice(4)).toEqual(['changed', 'delete']);
  stop.abort();
  await watching;
});

test('a part of a transaction that fails, or is a dry run, is rolled back alone', async () => {
  const db = await database();
  await db.transaction(async (tx) => {
    const create = (name) => createRecord(tx, groupKind, { name, spec });
    await savepoint(tx, () => create('kept'));
    await savepoint(tx, () => create('tried'), { dryRun: true });
    await expect(savepoint(tx, () => create('failed').then(() => tx.query('select 1 / 0')))).rejects.toThrow('zero');
    await create('later');
  });
  expect(await db.query('select name from placement_groups order by name')).toEqual([
    { name: 'kept' },
    { name: 'later' },
  ]);
});
