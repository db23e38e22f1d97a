import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { TestServer } from '../../support/server.ts';
import { addNode } from '../lifecycle/site.ts';
import { statusOf } from '../lifecycle/support.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: ['--bmc-timeout', '2s'] });
});
afterAll(() => server.stop());

async function node({ onTestFinished }: TestContext, name: string, rack: string, spec?: object) {
  const added = await addNode(server, name, spec);
  added.isOn = true;
  onTestFinished(() => added.close());
  await server.ok('POST', `/hardware/${name}/label`, { set: { rack } });
  return added;
}

const lastAudited = async (name: string) => (await server.ok('GET', `/audit?kind=Hardware&name=${name}`)).items[0];

describe.concurrent('a power action on several machines', () => {
  test('has a result for each, also in the audit log, and marks the one whose BMC did nothing', async (t) => {
    const [, broken] = [
      await node(t, 'good', 'a'),
      await node(t, 'broken', 'a'),
      await node(t, 'kept', 'a', { protected: true }),
    ];
    broken.bmc.intercept = async (request, answer) => (request.method === 'POST' ? { status: 204 } : answer(request));
    const { code, stdout } = await server.cli(['hardware', 'power', 'cycle', '-l', 'rack=a', '--yes']);
    t.expect(code).toBe(1);
    t.expect((await lastAudited('broken')).records).toMatchObject([
      { name: 'broken', result: 'failed', message: t.expect.stringContaining('still on') },
      { name: 'kept', result: 'failed' },
      { name: 'good', result: 'done' },
    ]);
    t.expect(stdout).toMatch(
      /good +done +power-cycled\nbroken +failed +it is still on.*\nkept +failed +kept is protected/,
    );
    t.expect((await statusOf(server, 'broken')).power.failure).toContain('power cycle: it is still on');
    t.expect((await statusOf(server, 'good')).power).not.toHaveProperty('failure');
  });

  test('is pending in the audit log until it ends, and fails if its machine is deleted', async (t) => {
    const machine = await node(t, 'hung', 'b');
    machine.bmc.intercept = () => new Promise(() => {});
    await server.ok('POST', '/hardware/hung/power', { operation: 'off' });
    await t.expect.poll(() => lastAudited('hung')).toMatchObject({ status: 200, records: [{ result: 'pending' }] });
    const { id } = await lastAudited('hung');
    await server.ok('DELETE', '/hardware/hung');
    t.expect((await server.ok('GET', `/power-batches/${id}`)).items).toMatchObject([
      { name: 'hung', state: 'failed', message: 'the machine was deleted' },
    ]);
    t.expect((await server.api('GET', '/power-batches/999999')).status).toBe(404);
  });

  test('needs a confirmation to cut what a selector matches, and changes nothing without it', async (t) => {
    const machine = await node(t, 'matched', 'c');
    const { code, stderr } = await server.cli(['hardware', 'power', 'off', '-l', 'rack=c']);
    t.expect(machine.commands).toEqual([]);
    t.expect([code === 0, stderr]).toEqual([false, t.expect.stringMatching(/may be running a system: matched.*--yes/)]);
  });

  test('leaves on, unconfirmed, a machine that was switched on after it was last seen', async (t) => {
    const machine = await node(t, 'woken', 'd');
    machine.isOn = false;
    await server.ok('POST', '/hardware/woken/check-bmc', {});
    machine.isOn = true;
    const { stdout } = await server.cli(['hardware', 'power', 'off', '-l', 'rack=d']);
    t.expect(machine.commands).toEqual([]);
    t.expect(stdout).toMatch(/woken +failed +left on/);
  });
});
