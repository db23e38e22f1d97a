import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { rootTest, scratch } from '../../worker-agent/disk/fixtures.ts';

const CHECK = `[Unit]
Wants=ingot.service
After=ingot.service
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
Environment=HOME=/root
ExecStart=/bin/sh /opt/ingot/test/apps/server/service.sh
ExecStopPost=journalctl --unit ingot --output cat
StandardOutput=append:/root/output
`;

// In a cgroup of its own, and of version 2 on any host: with version 1 systemd cannot tell that a service has ended.
const IN_OWN_CGROUP = `
  mount -t tmpfs none /run
  mount -t cgroup2 none /sys/fs/cgroup
  own=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/ingot-test-$$
  mkdir "$own"
  trap 'find "$own" -depth -type d -exec rmdir {} +' EXIT
  export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
  sh -c 'echo $$ > "$0/cgroup.procs"; exec timeout 110 "$@"' "$own" "$@"`;

/** An empty system that borrows the host's /usr. */
function makeRoot() {
  const root = scratch();
  const files = {
    'etc/os-release': readFileSync('/etc/os-release', 'utf8'),
    'etc/machine-id': `${randomBytes(16).toString('hex')}\n`,
    'etc/passwd': 'root:x:0:0::/root:/bin/sh\ningot:x:990:990::/var/lib/ingot:/bin/false\n',
    'etc/group': 'root:x:0:\ningot:x:990:\n',
    'etc/systemd/system/ingot.service': readFileSync(packagePath('deploy/ingot.service'), 'utf8'),
    'etc/systemd/system/check.service': CHECK,
    'local/bin/ingot': '#!/bin/sh\nexec /opt/node /opt/ingot/dist/ingot.js "$@"\n',
    'root/output': '',
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  mkdirSync(join(root, 'usr'));
  for (const name of ['bin', 'sbin', 'lib', 'lib64'].filter((each) => existsSync(`/usr/${each}`)))
    symlinkSync(`usr/${name}`, join(root, name));
  for (const path of ['.', 'local/bin/ingot']) chmodSync(join(root, path), 0o755);
  return root;
}

rootTest('the systemd unit serves DHCP unprivileged, comes back after a crash, and stops cleanly', async () => {
  const root = makeRoot();
  const borrowed = ['/usr', `${root}/local:/usr/local`, `${packagePath()}:/opt/ingot`, `${process.execPath}:/opt/node`];
  const container = [
    ...['systemd-nspawn', '--directory', root, '--machine=ingot', ...borrowed.map((each) => `--bind-ro=${each}`)],
    ...['--private-network', '--register=no', '--keep-unit', '--link-journal=no', '--console=pipe'],
    ...['--boot', 'systemd.unit=check.service'],
  ];
  const { stderr } = spawnSync('unshare', ['--mount', 'sh', '-ec', IN_OWN_CGROUP, 'sh', ...container]);
  const output = readFileSync(join(root, 'root/output'), 'utf8');
  expect(output, `${stderr}${output}`).toContain('NRestarts=1\nResult=success\nThe database has stopped cleanly.');
  // CAP_NET_BIND_SERVICE and CAP_NET_RAW, under a filter of system calls.
  expect(output).toMatch(/Uid:\t990\t.*\nCapEff:\t0+2400\nSeccomp:\t2/);
  expect(output.match(/lease of 192.0.2.10 obtained/g)).toHaveLength(2);
});
