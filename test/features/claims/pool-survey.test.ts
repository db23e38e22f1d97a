import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestServer } from '../../support/server.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { available, inRacks, record, register } from '../jobs/support.ts';
import { inventory } from '../lifecycle/support.ts';
import { newProject } from '../projects/support.ts';

const GiB = 2 ** 30;

let server: TestServer;
let ours: TestServer;

const idOf = async (name: string) => (await server.ok('GET', `/hardware/${name}`)).metadata.id;
const survey = (caller: TestServer, body: object = {}) =>
  caller.ok('POST', '/pool/survey', { topologyKey: 'rack', ...body });

beforeAll(async () => {
  server = await TestServer.start();
  await available(server, 'shared', [...inRacks('r1', 'r1', 'r2', 'r3', 'r4', 'r5'), {}]);
  await available(server, 'private', inRacks('vault'));
  await register(server, 'outside', inRacks('r9'));
  ours = await newProject(server, 'ours', { selector: { pool: 'shared' } });
  const theirs = await newProject(server, 'theirs');
  await ours.apply([record('Claim', 'held', { selector: { rack: 'r2' } })]);
  await theirs.apply([record('Claim', 'held', { selector: { rack: 'r3' } })]);
  await server.ok('POST', '/hardware/shared-4/wipe', { confirm: true });
  await server.ok('POST', '/hardware/shared-5/cordon');
  const sized = (cpuThreads: number, memory: number) => ({
    inventory: inventory({ cpuThreads, memory: memory * GiB }),
  });
  await mergeStatuses(server, { 'shared-0': sized(64, 128), 'shared-1': sized(32, 256), 'shared-3': sized(2, 4) });
});
afterAll(() => server?.stop());

test("a project counts what it could claim and what it holds, and nothing of the site's or another's", async () => {
  expect(await survey(ours)).toEqual({
    domains: [
      { name: 'r1', free: 2, wiping: 0, claimed: 0 },
      { name: 'r2', free: 0, wiping: 0, claimed: 1 },
      { name: 'r4', free: 0, wiping: 1, claimed: 0 },
      { free: 1, wiping: 0, claimed: 0 },
    ],
    architectures: ['x86_64'],
    least: { cpuThreads: 32, memory: 128 * GiB },
  });
  expect((await survey(server)).domains.map(({ name }) => name)).toEqual(['r1', 'r2', 'r3', 'r4', 'vault', undefined]);
});

test('a selector and a list of ids narrow it, and a bad one is refused', async () => {
  const selector = { labels: 'rack', match: [{ field: 'inventory.cpuThreads', op: 'gt', value: 32 }] };
  expect(await survey(ours, { selector })).toMatchObject({
    domains: [{ name: 'r1', free: 1 }],
    least: { cpuThreads: 64 },
  });
  expect(await survey(ours, { selector, exclude: [await idOf('shared-0')] })).toEqual({
    domains: [],
    architectures: [],
  });
  expect((await ours.api('POST', '/pool/survey', { selector: 'a b' })).body.problems).toMatchObject([
    { field: 'selector' },
  ]);
});
