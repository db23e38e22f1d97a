import { expect, it } from 'vitest';
import { serveFiles } from '../support/image-server.ts';
import { digest } from '../worker-agent/disk/fixtures.ts';
import { startRack, systemImage } from './rack.ts';

it('cancels a reinstall of the wrong machine, and says what has become of its disk', async () => {
  const { machines, ingot, attempt, json, install } = await startRack(3);
  await install('old');
  const [booting, waiting, writing] = machines;
  const before = machines.map(({ systemDisk }) => digest(systemDisk));
  // Long enough for the agent to start on the disk while the rest is still to come.
  const image = Buffer.concat([systemImage('new'), Buffer.alloc(11 << 20, 'data')]);
  const { url, requests } = await serveFiles({
    '/silent.raw'() {},
    '/most.raw': (_, response) =>
      response.writeHead(200, { 'content-length': image.length }).write(image.subarray(0, -512)),
  });
  const reinstall = ({ name }, file: string) =>
    ingot(`workflow create -t image -r ${name} -p image=${url}/${file} --name oops-${name} --yes`);
  const statesOf = async ({ name }) => (await json(`workflow state oops-${name}`)).actions.map(({ state }) => state);

  let endSelfTest: () => void;
  booting.selfTest = new Promise<void>((resolve) => (endSelfTest = resolve));
  await reinstall(booting, 'most.raw');
  await expect.poll(() => ingot('workflow state oops-node-001')).toContain('waiting for node-001 to netboot');
  expect(await booting.script()).toContain('starting the agent');
  expect(await attempt('workflow cancel -r node-001')).toEqual({
    code: 0,
    stdout: 'oops-node-001: cancelled; no disk was written\n',
    stderr: expect.stringContaining('node-001 was already restarted'),
  });
  endSelfTest();
  await expect.poll(() => booting.boots).toEqual(['agent', 'disk', 'disk']);
  expect(await statesOf(booting)).toEqual(['skipped', 'skipped']);
  expect((await attempt('workflow cancel -r node-001')).stderr).toContain('node-001 has no unfinished workflow');

  await reinstall(waiting, 'silent.raw');
  await expect.poll(() => requests.map(({ path }) => path)).toContain('/silent.raw');
  expect(await attempt('workflow cancel -r node-002')).toMatchObject({
    stdout: 'oops-node-002: cancelled; no disk was written\n',
    stderr: 'node-002 is still in the agent. To boot its disk, run: ingot hardware power cycle node-002\n',
  });
  await ingot('hardware power cycle node-002');
  await expect.poll(() => waiting.boots).toEqual(['agent', 'disk', 'agent', 'disk']);
  expect([booting, waiting].map(({ systemDisk }) => digest(systemDisk))).toEqual(before.slice(0, 2));

  await reinstall(writing, 'most.raw');
  await expect.poll(() => digest(writing.systemDisk)).not.toBe(before[2]);
  expect(await attempt('workflow cancel oops-node-003')).toMatchObject({
    stdout: 'oops-node-003: cancelled; a disk of node-003 was written\n',
    stderr: expect.stringContaining('ingot hardware reinstall node-003'),
  });
  expect(await statesOf(writing)).toEqual(['cancelled', 'skipped']);
  expect(await writing.script()).toContain('going on to the disk');
});
