import { expect, it } from 'vitest';
import { sendFile, serveFiles } from '../support/image-server.ts';
import { startRack, systemImage } from './rack.ts';

it('ends 100 installs through a crash of the server and a cut mirror, and retries the failures alone', async () => {
  const { server, machines, ingot, attempt, json } = await startRack(100, { args: [] });
  const image = systemImage('new');
  // The mirror sends 40 images whole, and half of each other one. Once cut, it drops every connection.
  const stalled = [];
  let state = 'slow';
  const { url, requests } = await serveFiles({
    '/os.raw'(request, response, earlier) {
      if (state === 'cut') response.destroy();
      else if (state === 'well' || earlier < 40) sendFile(request, response, image);
      else {
        response.writeHead(200, { 'content-length': image.length }).write(image.subarray(0, image.length / 2));
        stalled.push(response);
      }
    },
  });
  await ingot(
    `rollout create all -l rack=r1 -t image -p image=${url}/os.raw --max-parallel 100 --direct-download --yes`,
  );
  const waiting = server.launchCli(['rollout', 'wait', 'all']);
  const downloads = () => requests.filter(({ headers }) => !headers.range);
  await expect.poll(() => downloads().length, { timeout: 300_000 }).toBe(100);
  await expect.poll(() => waiting.printed.stderr).toContain('of 100 succeeded');

  await server.process.kill('SIGKILL');
  state = 'cut';
  for (const response of stalled) response.destroy();
  await server.restart();
  expect(await waiting.exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('40 of 100 succeeded, 60 failed'),
  });

  const failed = (await json('workflow list -l rollout=all --state failed')).items;
  expect(failed).toHaveLength(60);
  for (const { status } of failed) expect(status.message).toContain(`Cannot download ${url}/os.raw`);
  // The first of these lines was printed while the server was dead.
  for (const { metadata } of failed)
    expect((await server.api('GET', `/workflows/${metadata.name}/logs`)).text).toMatch(/again in 100ms.*again in 8s/s);

  state = 'well';
  const unlucky = failed.map(({ spec }) => spec.hardware);
  const done = machines.filter(({ name }) => !unlucky.includes(name));
  await ingot('rollout retry all --wait');
  expect(machines.filter((machine) => !machine.holds('new'))).toEqual([]);
  expect(done.map(({ boots }) => boots)).toEqual(Array(40).fill(['agent', 'disk']));
  expect((await json('workflow list -l rollout=all')).items).toHaveLength(160);
  expect(await ingot(`workflow logs ${failed[0].metadata.name}`)).toContain('trying again in 100ms');
  expect((await attempt('rollout retry all')).stderr).toContain('no machine of all has failed');
}, 600_000);
