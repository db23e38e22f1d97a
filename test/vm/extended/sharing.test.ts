import { randomBytes } from 'node:crypto';
import { appendFile, copyFile, mkdir, stat, writeFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { subnet } from '../../../src/apps/lab/network.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { AGENT } from '../../support/processes.ts';
import { labWithExamples, runActions } from './examples.ts';
import { markerImage } from './marker-image.ts';

const MiB = 2 ** 20;

test('a machine of 512 MB exchanges an image larger than its RAM with another', async () => {
  const lab = await labWithExamples();
  const [image, disk, scratch] = ['image', 'disk', 'scratch'].map((name) => `${lab.directory}/${name}`);
  await copyFile((await markerImage()).rawPath, image);
  for (let added = 0; added < 520; added += 8) await appendFile(image, randomBytes(8 * MiB));
  await lab.ingot(['image', 'add', 'large', image]);
  const { size } = await stat(image);

  const machine = await lab.addMachine({ memoryMiB: 512, disks: [{ sizeGiB: 1 }] });
  await lab.register(machine);
  await runActions(lab, machine, 'netboot', [{ uses: 'noop' }]);

  // Its peer is a plain process, because the host has room for one VM.
  await lab.apply('Hardware', 'peer', { interfaces: [{ mac: '52:54:00:aa:00:01' }] });
  await Promise.all([writeFile(disk, ''), mkdir(scratch)]);
  await run('truncate', ['-s', '1G', disk]);
  const variables = (await lab.ingot(['hardware', 'agent-env', 'peer'])).replaceAll('127.0.0.1', subnet.serverAddress);
  const command = [...variables.trim().split(/\s+/), `TMPDIR=${scratch}`, process.execPath, AGENT];
  lab.network.spawn('env', [...command, '--disk', `/dev/sda=${disk}`], { stdio: 'ignore' });

  // Only what the boot port sends is slowed, so that neither machine gets it all from there.
  for (const device of ['lo', subnet.bridge]) {
    const commands = [
      `qdisc add dev ${device} root handle 1: htb`,
      `class add dev ${device} parent 1: classid 1:1 htb rate 32mbit burst 256k`,
      `filter add dev ${device} parent 1: protocol ip u32 match ip sport 42180 0xffff flowid 1:1`,
    ];
    await lab.network.run('tc', ['-batch', '-'], { input: `${commands.join('\n')}\n` });
  }
  const write = { name: 'write', uses: 'write-image', with: { image: 'large', skipCheck: true } };
  await lab.apply('Template', 'write', { tasks: [{ name: 'write', actions: [write] }] });
  const names = [machine.name, 'peer'];
  await Promise.all(names.map((name) => lab.ingot(['workflow', 'create', '-t', 'write', '-r', name, '--name', name])));

  for (const name of names) {
    await lab.ingot(['workflow', 'wait', name, '--timeout', '20m']);
    const log = await lab.ingot(['workflow', 'logs', name]);
    console.log(log);
    expect(log).toMatch(/and [\d.]+ MiB from other machines/);
    expect(log).not.toMatch(/trying again|Cannot share/);
  }
  // The partition table has been fitted to each disk.
  for (const written of [machine.hardware.disks[0].path, disk])
    await run('cmp', ['--ignore-initial', String(MiB), '--bytes', String(size - MiB), image, written]);
});
