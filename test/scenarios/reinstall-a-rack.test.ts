import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, it, onTestFinished } from 'vitest';
import { serveFiles } from '../support/image-server.ts';
import { INGOT } from '../support/processes.ts';
import type { TestServer } from '../support/server.ts';
import { startRack, systemImage } from './rack.ts';

/** The CLI on a pseudo-terminal. Closing that hangs the CLI up. */
function openTerminal({ url, token }: TestServer, line: string) {
  const command = ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', process.execPath, INGOT, ...line.split(' ')];
  const env = { PATH: process.env.PATH, INGOT_URL: url, INGOT_TOKEN: token, XDG_CONFIG_HOME: '/nonexistent' };
  const child = spawn('python3', command, { env });
  const closed = once(child, 'close');
  const terminal = {
    screen: '',
    type: (text: string) => child.stdin.write(text),
    async close() {
      child.kill('SIGKILL');
      await closed;
    },
  };
  child.stdout.on('data', (text) => (terminal.screen += text));
  onTestFinished(terminal.close);
  return terminal;
}

it('reinstalls the approved machines five at a time, stops at the second failure, and goes on later', async () => {
  const { server, machines, ingot, attempt, json, install } = await startRack(14);
  await install('old');
  await ingot('hardware protect node-013');
  await ingot('hardware label node-014 rack=r2');
  const { url } = await serveFiles({ '/os.raw': systemImage('new') });
  const gates = machines.map((machine) => {
    let open: () => void;
    machine.selfTest = new Promise<void>((resolve) => (open = resolve));
    return () => open();
  });
  const broken = machines.slice(1, 3);
  const pulled = broken.map((machine) => machine.systemDisk);
  for (const { name, disks } of broken) delete disks[`${name}-a`];
  const counts = () => expect.poll(async () => (await server.ok('GET', '/rollouts/rack-1')).status.counts);

  const pace = '--canary --max-parallel 5 --max-failures 2';
  const terminal = openTerminal(
    server,
    `rollout create rack-1 -l rack=r1 -t image -p image=${url}/os.raw ${pace} --wait`,
  );
  await expect.poll(() => terminal.screen).toContain('Go on? [y/N]');
  expect(terminal.screen.match(/^node-\d+(?= .* run\r$)/gm)).toEqual(machines.slice(0, 12).map(({ name }) => name));
  expect(terminal.screen).toMatch(/node-013 .* skip: protected.*It may erase 12 installed systems/s);
  await ingot('hardware label node-014 rack=r1');
  terminal.type('y\n');

  await expect.poll(() => terminal.screen).toContain('0 of 12 succeeded, 1 running, 11 waiting');
  await terminal.close();
  gates[0]();
  await counts().toMatchObject({ success: 1, running: 5, waiting: 6 });
  gates[1]();
  await counts().toMatchObject({ failed: 1, running: 5, waiting: 5 });
  gates[2]();
  await counts().toMatchObject({ failed: 2 });
  for (const open of gates) open();
  await counts().toMatchObject({ success: 5, failed: 2, running: 0, waiting: 5 });
  expect(await attempt('rollout wait rack-1')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('2 failures'),
  });

  expect((await attempt('rollout resume rack-1 --wait')).stderr).toContain('10 of 12 succeeded, 2 failed');
  for (const [index, { name, disks }] of broken.entries()) {
    disks[`${name}-a`] = pulled[index];
    broken[index].powerOff();
  }
  await ingot('rollout retry rack-1 --wait');

  expect(machines.map((machine) => machine.holds('new'))).toEqual([...Array(12).fill(true), false, false]);
  const runs = (await json('workflow list -l rollout=rack-1')).items.map(({ spec }) => spec.hardware);
  expect(runs.sort()).toEqual([...machines.slice(0, 12), ...broken].map(({ name }) => name).sort());
});
