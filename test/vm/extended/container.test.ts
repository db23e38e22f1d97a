import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { subnet } from '../../../src/apps/lab/network.ts';
import { busyboxTree } from '../../worker-agent/disk/fixtures.ts';
import { ociLayout } from '../../worker-agent/oci/images.ts';
import { privateRegistry } from '../../worker-agent/oci/private-registry.ts';
import { labWithExamples, runActions, runTemplate } from './examples.ts';

test('a container from a private registry reaches the disk, fails with its code, and ends at its timeout', async () => {
  const lab = await labWithExamples('container');
  const { host, push, access } = await privateRegistry(subnet.serverAddress, lab.network.enter);
  const script = 'echo "pid $$ on $INGOT_HARDWARE"; echo from the container > $INGOT_DISK; echo shared > /state/note';
  push(ociLayout([busyboxTree()], { Cmd: ['sh', '-ec', script] }).layout, 'tool:1', '--all');
  const source = { image: `${host}/tool:1`, ...access };
  const machine = await lab.addMachine({ disks: [{ sizeGiB: 1 / 16 }] });
  await lab.register(machine);

  expect(await runTemplate(lab, machine, 'container', source)).toContain('pid 1 on node-01');
  expect(readFileSync(machine.hardware.disks[0].path).toString('latin1', 0, 19)).toBe('from the container\n');

  const run = (name: string, input: object, more = {}) =>
    runActions(lab, machine, name, [{ uses: 'container', with: { ...source, ...input }, ...more }]);
  await expect(run('exit', { command: ['sh', '-c', 'exit 9'] })).rejects.toThrow('exited with code 9');
  await expect(run('absent', { command: ['no-such-program'] })).rejects.toThrow(/crun says: .*no-such-program/);
  const background = {
    pid: 'host',
    volumes: ['/tmp/state:/state'],
    command: ['sh', '-c', 'setsid sleep 600 & echo $! > /state/pid; wait'],
  };
  await expect(run('background', background, { timeout: '45s' })).rejects.toThrow(/time/);
  const after = 'cat /tmp/state/note; pid=$(cat /tmp/state/pid); [ -e /proc/$pid/root ] || echo child ended';
  expect(await runActions(lab, machine, 'after', [{ uses: 'run', with: { script: after } }])).toMatch(
    /shared\n.*child ended/s,
  );
});
