// No VM runs here: cloud-init is borrowed from the lab's Debian image.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { debianImage } from '../../src/apps/lab/images/debian.ts';
import { run } from '../../worker-agent/os/command.ts';
import { applyExample, userDataOf } from '../features/claims/kubeadm-site.ts';
import { TestServer } from '../support/server.ts';

const CHECK = `mount -o ro,noload,loop,offset=16M "$0" root
  mount --bind seeds root/tmp; mount -t tmpfs run root/run; mount --bind /dev root/dev
  chroot root cloud-init schema -c "/tmp/$1" 2>&1`;

test("cloud-init's schema accepts the kubeadm example for a founder, a second control plane and a worker", async ({
  onTestFinished,
}) => {
  const { rawPath } = await debianImage();
  const server = await TestServer.start();
  onTestFinished(() => server.stop());
  for (const name of ['root', 'seeds']) mkdirSync(join(server.directory, name));
  const check = (name: string, userData: string) => {
    writeFileSync(join(server.directory, 'seeds', name), userData);
    return run('unshare', ['--mount', '--net', 'sh', '-ec', CHECK, rawPath, name], { cwd: server.directory });
  };

  const [founder, second, , worker] = await applyExample(server);
  for (const { hardware } of [founder, second, worker])
    expect(await check(hardware, await userDataOf(server, hardware))).toBe(`Valid schema /tmp/${hardware}\n`);
  const misspelt = (await userDataOf(server, worker.hardware)).replace('defer:', 'defre:');
  await expect(check('misspelt', misspelt)).rejects.toThrow('defre');
});
