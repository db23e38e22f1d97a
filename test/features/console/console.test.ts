import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { overviewSchema } from '../../../src/contract/schema/overview.ts';
import { inventoryOf } from '../../apps/web/support/machines.ts';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { mergeStatuses } from '../../support/statuses.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

function watchOverview() {
  const seen = { machines: new Map(), kinds: new Set(), whenSynced: 0 };
  const stop = new AbortController();
  const reading = (async () => {
    for await (const line of server.client.lines('/overview', { signal: stop.signal })) {
      expect(overviewSchema.parse(line)).toEqual(line);
      for (const machine of line.machines) seen.machines.set(machine.id, machine);
      for (const id of line.gone) seen.machines.delete(id);
      for (const kind of line.changed) seen.kinds.add(kind);
      if (line.synced) seen.whenSynced ||= seen.machines.size;
    }
  })().catch((error) => {
    if (!stop.signal.aborted) throw error;
  });
  onTestFinished(() => {
    stop.abort();
    return reading;
  });
  return { seen, named: (name) => [...seen.machines.values()].find((machine) => machine.name === name) };
}

it('sends a summary of every machine, and keeps the work of each current', async () => {
  await server.apply(Array.from({ length: 501 }, (_, index) => hardware(`m-${index}`)));
  const inventory = inventoryOf(1);
  inventory.disks[1].removable = true;
  await mergeStatuses(server, { 'm-1': { inventory } });
  const { seen, named } = watchOverview();
  await expect.poll(() => seen.whenSynced).toBe(501);
  expect(named('m-1')).toMatchObject({ phase: 'registered', cpuThreads: 64, disks: [960e9] });

  const late = (name) => workflow(name, { template: 'hello', hardware: 'm-1', startTimeout: '1s' });
  await server.apply([late('first')]);
  await expect.poll(() => named('m-1').work).toMatchObject({ name: 'first', state: 'timeout' });
  await server.apply([workflow('second', { template: 'hello', hardware: 'm-1' })]);
  await expect.poll(() => named('m-1').work).toMatchObject({ name: 'second', state: 'pending' });
  await server.ok('POST', '/workflows/second/cancel');
  await expect.poll(() => named('m-1').work).toBeUndefined();

  await server.apply([late('third')]);
  await expect.poll(() => named('m-1').work?.state).toBe('timeout');
  await server.ok('DELETE', '/workflows/third');
  await expect.poll(() => named('m-1').work).toBeUndefined();
  await server.ok('DELETE', '/hardware/m-2');
  await expect.poll(() => named('m-2')).toBeUndefined();
  expect([...seen.kinds].sort()).toEqual(['Hardware', 'Workflow']);
});

it('names the disks that a draft would write, and stores nothing', async () => {
  const inventory = inventoryOf(2, undefined, 1);
  const [first, second, large] = inventory.disks.map(({ serial }) => expect.stringContaining(serial));
  await server.apply([hardware('disks', { disks: [{ serial: inventory.disks[1].serial }] })]);
  await mergeStatuses(server, { disks: { inventory } });
  const preview = (draft) => server.api('POST', '/templates/preview', { hardware: 'disks', draft });
  const written = async (action) => {
    const { body } = await preview(JSON.stringify(template('draft', [{ name: 'a', ...action }])));
    return body.writes.flatMap(({ disks }) => disks);
  };
  const wipe = (inputs) => written({ uses: 'wipe', with: inputs });
  expect(await written({ uses: 'noop' })).toEqual([]);
  expect(await written({ uses: 'wipe', if: false })).toEqual([]);
  expect(await written(script('a', 'true'))).toEqual(['any disk that the action "a" chooses']);
  expect(await wipe({})).toEqual([second]);
  expect(await wipe({ disk: { rotational: true } })).toEqual([large]);
  expect(await wipe({ disk: { rotational: false } })).toEqual(['the disk with rotational false']);
  const others = expect.stringMatching(/^any other fixed disk, but not \/dev\/sda/);
  expect(await wipe({ all: true, keep: [{ rotational: true }] })).toEqual([first, second, others]);
  expect((await preview('# nothing')).status).toBe(400);
  expect((await server.api('GET', '/templates/draft')).status).toBe(404);
});
