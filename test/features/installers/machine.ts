import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { InstallerBoot } from '../../../src/contract/protocol/installer.ts';
import { loopDevice, scratch, tool } from '../../worker-agent/disk/fixtures.ts';

/** Gives the script a /sys, /dev, /run and command line of its own. It can see no disk of the host, and cannot restart it. */
const SANDBOX = `
  mount --bind "$1/sys" /sys; mount --bind "$1/run" /run; mount --bind "$1/cmdline" /proc/cmdline
  mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; : >/dev/console; sh "$1/nodes"
  cd "$1"; PATH=$1/bin:/usr/sbin:/usr/bin; ingot() { sh "$PWD/script" "$@"; }
  set +e; eval "$2"`;

/**
 * A machine in its installer, as far as the script can tell. `disks` are files by their names there. Each has a first
 * partition that is another loop device, and `readOnly` tells which of them the script has locked.
 */
export function installerOn({ files, args }: InstallerBoot, disks: Record<string, string> = {}) {
  const directory = scratch();
  const put = (path: string, text: string) => {
    mkdirSync(join(directory, path, '..'), { recursive: true });
    writeFileSync(join(directory, path), text, { mode: 0o755 });
  };
  const devices = new Map<string, string>();
  for (const [name, file] of Object.entries(disks)) {
    devices.set(name, loopDevice(file)).set(`${name}1`, loopDevice(file, '--offset', '1MiB'));
    for (const path of ['device', 'dev', `${name}1/dev`]) put(`sys/block/${name}/${path}`, '');
  }
  // The flag outlasts a loop device's file.
  onTestFinished(() => devices.forEach((device) => void tool('blockdev', ['--setrw', device])));
  put(
    'nodes',
    [...devices].map(([name, device]) => `mknod /dev/${name} b ${tool('stat', ['-c', '0x%t 0x%T', device])}`).join(''),
  );
  put('sys/.keep', '');
  put('run/.keep', '');
  put('cmdline', args.join(' '));
  put('script', files.find(({ path }) => path === '/ingot/installer')?.content ?? '');
  put('bin/reboot', `#!/bin/sh\necho "reboot $*" >>${directory}/restarts\n`);
  put('restarts', '');
  return {
    directory,
    put,
    restarts: () => readFileSync(join(directory, 'restarts'), 'utf8'),
    readOnly: () =>
      [...devices].filter(([, device]) => tool('blockdev', ['--getro', device]) === '1\n').map(([name]) => name),
    /** Runs shell commands, in which `ingot` is the script. All that they have started ends with them. */
    run: (commands: string) =>
      new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
        const command = [
          '--mount',
          '--pid',
          '--kill-child',
          '--mount-proc',
          'sh',
          '-ec',
          SANDBOX,
          'sh',
          directory,
          commands,
        ];
        const env = { PATH: '/usr/sbin:/usr/bin' };
        const child = execFile('unshare', command, { env }, (error, stdout, stderr) =>
          resolve({ code: Number(error?.code ?? 0), stdout, stderr }),
        );
        onTestFinished(() => void child.kill('SIGKILL'));
      }),
  };
}
