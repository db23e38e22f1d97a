import { afterAll, beforeAll, expect, test } from 'vitest';
import { workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { addNode, QUICK } from '../lifecycle/site.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK });
});
afterAll(() => server.stop());

const work = (name: string) => server.apply([workflow(name, { template: 'hello', hardware: name })]);
const explain = (name: string) => server.ok('GET', `/hardware/${name}/explain`);

test('a machine that its BMC has started, and that stays silent, has reached power', async ({ onTestFinished }) => {
  const node = await addNode(server, 'silent');
  onTestFinished(() => node.close());
  node.netboots = false;
  await work('silent');
  await expect
    .poll(() => explain('silent'))
    .toMatchObject({ reached: 'power', expected: 'dhcp', timeline: [{ stage: 'power', outcome: 'powered-on' }] });
});

test('with a dead BMC, power is the stage that should have followed', async () => {
  (await addNode(server, 'dead')).close();
  await work('dead');
  await expect.poll(() => server.ok('GET', '/workflows/dead')).toMatchObject({ status: { state: 'failed' } });
  const { reached, expected, causes } = await explain('dead');
  expect([reached, expected, causes[0].remedy]).toEqual([
    undefined,
    'power',
    expect.stringContaining('check-bmc dead'),
  ]);
});

test('a machine that was left to be booted by hand has not reached power', async ({ onTestFinished }) => {
  const node = await addNode(server, 'manual', { netboot: { enabled: false } });
  onTestFinished(() => node.close());
  await work('manual');
  await expect.poll(() => explain('manual')).toMatchObject({ timeline: [{ stage: 'power', outcome: 'powered' }] });
  expect((await explain('manual')).summary).toMatch(/^manual has sent no netboot request/);
});
