import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { cached } from '../../../../worker-agent/os/cache.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { extractPackages } from '../../../../worker-agent/os/debian.ts';

const packages = [
  'cloud-init',
  'netplan.io',
  'network-manager',
  'dbus-daemon',
  'dbus-system-bus-common',
  'systemd',
  'selinux-policy-default',
  'iproute2',
  'dnsmasq-base',
  'dash',
  'coreutils',
  'util-linux',
  'mount',
];

/**
 * A Debian tree with cloud-init, netplan, systemd-networkd, NetworkManager and an SELinux policy. They are unpacked and never installed, because on the
 * host they would take over its network at the next boot.
 */
async function buildTree() {
  const architecture = process.arch === 'arm64' ? 'arm64' : 'amd64';
  const entry = { name: 'network-tools', inputs: [fileURLToPath(import.meta.url)], settings: { architecture } };
  const directory = await cached(entry, async (output) => {
    const root = join(output, 'root');
    await extractPackages(root, architecture, packages);
    await rm(`${root}.keys`, { recursive: true, force: true });
    for (const name of ['proc', 'sys', 'run']) await mkdir(join(root, name), { recursive: true });
    await writeFile(join(root, 'etc/passwd'), 'root:x:0:0::/:/bin/sh\nsystemd-network:x:998:998::/:/bin/false\n');
    // Python's HTTP library, which cloud-init imports, does not load without one.
    await writeFile(join(root, 'etc/ssl/certs/ca-certificates.crt'), rootCertificates[0]);
    await writeFile(join(root, 'etc/group'), 'root:x:0:\nsystemd-network:x:998:\n');
    await writeFile(join(root, 'etc/machine-id'), `${'1'.repeat(32)}\n`);
    // The tree is read-only afterwards, and Python would compile these modules at every start.
    await run('chroot', [root, 'python3', '-c', 'import cloudinit.cmd.devel.net_convert, cloudinit.distros.debian']);
  });
  return join(directory, 'root');
}

/** Several test files need the tree, and on an empty cache each would download it. */
async function oneAtATime<T>(work: () => Promise<T>) {
  const client = new pg.Client(process.env.INGOT_TEST_POSTGRES);
  await client.connect();
  try {
    await client.query("select pg_advisory_lock(hashtext('network-tools'))");
    return await work();
  } finally {
    await client.end();
  }
}

export const debianTree = () => oneAtATime(buildTree);

// With a read-only /sys, systemd takes itself to be in a container and does not wait for udev.
const ENTER = `mount --bind -o ro "$1" "$1"; cd "$1"; mount --bind "$2" tmp
  mount -t tmpfs run run; mount -t proc proc proc; mount -t sysfs -o ro sys sys
  mount -t tmpfs dev dev; mknod -m 666 dev/null c 1 3; mknod -m 666 dev/urandom c 1 9
  shift 2; exec chroot . "$@"`;

/** Runs a program in that tree, with `work` as its /tmp, in namespaces of its own that have no way out. */
export async function inDebian(work: string, command: string[]) {
  const namespaces = ['--mount', '--net', '--uts', '--pid', '--fork', '--kill-child'];
  return run('unshare', [...namespaces, 'sh', '-ec', ENTER, '-', await debianTree(), work, ...command]);
}
