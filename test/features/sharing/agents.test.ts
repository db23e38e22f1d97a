import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { SWARM_PATH } from '../../../src/contract/protocol/sharing.ts';
import { asAgent, bootLink } from '../../support/boot-port.ts';
import { dirtyDisk, expectOnDisk, MiB, scratchFile } from '../../support/image-files.ts';
import { TestServer } from '../../support/server.ts';
import { plannedInstall } from '../images/support.ts';

const image = Buffer.concat([randomBytes(512), Buffer.alloc(MiB - 512), randomBytes(16 * MiB)]);

let server: TestServer;
let index: string;
beforeAll(async () => {
  server = await TestServer.start();
  const upload = { raw: image, query: { file: 'shared' } };
  ({ index } = (await server.client.request('POST', '/images/shared/upload', upload)).status);
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

/** Real agents that start together, behind a server whose link is slow enough for them to overlap. */
async function startInstalls(count: number, env = (_: number) => ({})) {
  const link = await bootLink(server, { bytesPerSecond: 5 * MiB });
  const names = [];
  while (names.length < count) names.push((await plannedInstall(server, { image: 'shared' })).name);
  const machines = await Promise.all(
    names.map(async (name, at) => {
      const [disk, scratch] = [dirtyDisk(20 * MiB), scratchFile()];
      mkdirSync(scratch);
      const own = { INGOT_AGENT_BOOT_URL: link.url, TMPDIR: scratch, ...env(at) };
      const agent = await server.startAgent(name, [`/dev/sda=${disk}`], own);
      const files = () => readdirSync(scratch, { recursive: true }).filter((path) => path.endsWith('.part'));
      return { name, disk, scratch, agent, files };
    }),
  );
  return { link, machines };
}

/** Returns the workflow's log. */
async function expectInstalled({ name, disk }) {
  const status = async () => (await server.ok('GET', `/workflows/${name}`)).status;
  await expect.poll(async () => (await status()).finishedAt, { interval: 200 }).toBeDefined();
  expect(await status()).toMatchObject({ state: 'success' });
  expectOnDisk(disk, image);
  return (await server.cli(['workflow', 'logs', name])).stdout;
}

const FROM_PEERS = /and [\d.]+ MiB from other machines/;

test('machines that install one image take it from each other, and then keep nothing', async () => {
  const { link, machines } = await startInstalls(4);
  expect((await Promise.all(machines.map(expectInstalled))).join()).toMatch(FROM_PEERS);
  expect(link.sent).toBeLessThan(machines.length * 16 * MiB);
  await expect.poll(() => machines.flatMap(({ scratch }) => readdirSync(scratch))).toEqual([]);
});

test('a machine that is killed, and a server that restarts, cost only time', async () => {
  const [killed, ...others] = (await startInstalls(3)).machines;
  await expect.poll(() => killed.files().length).toBeGreaterThan(0);
  await killed.agent.kill('SIGKILL');
  await server.process.kill('SIGKILL');
  await server.restart();
  for (const machine of others) expect(await expectInstalled(machine)).toContain('trying again');
});

test('a machine that cannot run its engine takes the image from the server, and says so', async () => {
  const programs = scratchFile();
  mkdirSync(programs);
  writeFileSync(join(programs, 'aria2c'), '#!/bin/sh\necho broken; exit 3\n', { mode: 0o755 });
  // /dev/pts has no room, and no folder can be made in it.
  const faults = [{ PATH: `${programs}:${process.env.PATH}` }, { TMPDIR: '/dev/pts' }, {}];
  const { machines } = await startInstalls(3, (at) => faults[at]);
  const logs = await Promise.all(machines.map(expectInstalled));
  expect(logs[0]).toContain('so the rest comes from the server: aria2c exited with code 3: broken');
  expect(logs[1]).toContain('too little memory or temporary space');
  expect(logs.join()).not.toMatch(FROM_PEERS);
});

async function joinSwarm(image: string, line = '{"has": [], "room": 3, "canShare": true}\n') {
  const { name } = await plannedInstall(server, { image });
  const options = { ...asAgent(await server.agentEnv(name)), method: 'POST' };
  const sent = request(`https://${server.addresses.boot}${SWARM_PATH}${index}`, options).on('error', () => {});
  sent.write(line);
  const [response] = await once(sent, 'response');
  const stream = { name, status: response.statusCode, heard: '', closed: new Promise((end) => sent.on('close', end)) };
  response.on('error', () => {}).on('data', (data) => (stream.heard += data));
  return { stream, sent };
}

test('the tracker takes only machines that are installing the image, for as long as they are', async () => {
  const stranger = await joinSwarm('https://images.example/other');
  expect(stranger.stream.status).toBe(404);
  stranger.sent.destroy();

  const first = await joinSwarm('shared');
  await expect.poll(() => first.stream.heard).toContain('"fetch"');
  expect(first.stream.heard).not.toContain('"key"');
  const second = await joinSwarm('shared');
  await expect.poll(() => [first, second].every(({ stream }) => stream.heard.includes('"key"'))).toBe(true);

  // Both stay alive, so only the cancel can end the first.
  const alive = setInterval(() => [first, second].map(({ sent }) => sent.write('{"type": "alive"}\n')), 500);
  await server.ok('POST', `/workflows/${first.stream.name}/cancel`);
  await first.stream.closed;
  clearInterval(alive);
  expect(second.sent.destroyed).toBe(false);
  second.sent.destroy();
});

test.each([
  ['is not JSON', 'hello\n'],
  ['does not join first', '{"type": "alive"}\n'],
  ['asks for too much', '{"has": [], "room": 1000, "canShare": true}\n'],
])('a stream that %s is closed with no orders', async (_, line) => {
  const { stream } = await joinSwarm('shared', line);
  await stream.closed;
  expect(stream.heard).toBe('');
});
