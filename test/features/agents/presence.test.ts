import { randomUUID } from 'node:crypto';
import { expect, it } from 'vitest';
import { Hello } from '../../../src/contract/protocol/wire.ts';
import { ownAddresses } from '../../../src/features/agents/peers.ts';
import { Presence } from '../../../src/features/agents/presence.ts';
import { agentsOf } from '../../../src/features/agents/store.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

it('removes a dead replica while its agents arrive at another, with no deadlock', async ({ onTestFinished }) => {
  const server = await TestServer.start();
  const db = new Database(server.databaseUrl, createLog('silent'));
  onTestFinished(() => db.close().then(() => server.stop()));
  const ids = (await server.apply(['a', 'b', 'c', 'd'].map((name) => hardware(name)))).items.map(({ id }) => id).sort();
  await server.process.kill();
  const [dead, live] = [new Presence(db, randomUUID()), new Presence(db, randomUUID())];
  const hello = Hello.fromPartial({ bootId: 'boot' });
  const arrive = (at: Presence, hardwareId: string) => at.arrived({ hardwareId, streamId: randomUUID(), hello });
  const nowhere = { host: '127.0.0.1', port: 0 };
  await dead.beat(ownAddresses({ agent: nowhere, boot: nowhere }));
  // The table holds them in the reverse order of their ids.
  for (const id of ids.toReversed()) await arrive(dead, id);

  const waiting = async () =>
    (await db.query("select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"))
      .length;
  const lockable = async () =>
    (await db.query<{ id: string }>('select hardware_id as id from agents order by 1 for update skip locked')).map(
      ({ id }) => id,
    );
  // Each stops at a row that the test holds, which shows the rows that it has locked before.
  const stoppedAtSecond = async (work: () => Promise<unknown>) => {
    const { free, done } = await db.transaction(async (tx) => {
      await tx.query('select from agents where hardware_id = $1 for update', [ids[1]]);
      const done = work();
      await expect.poll(waiting).toBe(1);
      return { free: await lockable(), done };
    });
    await done;
    return free;
  };
  expect(await stoppedAtSecond(() => dead.removeDeadReplicas(0))).toEqual(ids.slice(2));
  const back = ids.slice(0, 3).toReversed();
  expect(await stoppedAtSecond(() => Promise.all(back.map((id) => arrive(live, id))))).toEqual(ids.slice(2));
  const agents = await agentsOf(db, ids);
  expect(ids.map((id) => agents.get(id).connected)).toEqual([true, true, true, false]);
});
