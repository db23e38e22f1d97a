// Every system package that Ingot needs, by purpose. Plain Node, because it runs before `npm ci`.
//   node scripts/system-packages.mjs missing|install GROUP...
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const diskTools = { fdisk: 'sfdisk', e2fsprogs: 'mke2fs', dosfstools: 'mkfs.fat', mtools: 'mcopy' };

/** Each package has its Debian and Ubuntu name, and a program or file by which it is found on any system. */
const groups = {
  database: { postgresql: 'initdb' },
  server: { iproute2: 'ip', zstd: 'zstd', 'xz-utils': 'xz', bzip2: 'bzip2' },
  'boot-image': {
    mmdebstrap: 'mmdebstrap',
    'debian-archive-keyring': '/usr/share/keyrings/debian-archive-keyring.gpg',
    gpg: 'gpg',
    kmod: 'depmod',
    'squashfs-tools': 'mksquashfs',
  },
  lab: {
    ...diskTools,
    'qemu-system-x86': 'qemu-system-x86_64',
    'ipxe-qemu': '/usr/lib/ipxe/qemu/efi-virtio.rom',
    ovmf: '/usr/share/OVMF/OVMF_CODE_4M.fd',
    'busybox-static': 'busybox',
    'openssh-client': 'ssh',
  },
  test: {
    ...diskTools,
    'apache2-utils': 'htpasswd',
    binutils: 'readelf',
    'btrfs-progs': 'mkfs.btrfs',
    'busybox-static': 'busybox',
    cpio: 'cpio',
    crun: 'crun',
    curl: 'curl',
    'dnsmasq-base': 'dnsmasq',
    'docker-registry': 'docker-registry',
    gdisk: 'sgdisk',
    isal: 'igzip',
    lbzip2: 'lbzip2',
    openssl: 'openssl',
    'qemu-utils': 'qemu-img',
    skopeo: 'skopeo',
    'tinyproxy-bin': 'tinyproxy',
    xfsprogs: 'mkfs.xfs',
  },
  ci: { 'docker-compose': 'docker-compose', shellcheck: 'shellcheck' },
};

/** Debian starts these on every interface as it installs them. The tests run copies of their own. */
const unwantedServices = ['docker-registry'];

function isPresent(file) {
  if (file.startsWith('/')) return existsSync(file);
  const versions = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];
  const postgres = versions.map((version) => `/usr/lib/postgresql/${version}/bin`);
  const directories = [...(process.env.PATH ?? '').split(':'), '/usr/sbin', '/sbin', ...postgres];
  return directories.some((directory) => existsSync(join(directory, file)));
}

function missingPackages(names) {
  const packages = Object.assign({}, ...names.map((name) => groups[name] ?? fail(`There is no group "${name}".`)));
  return Object.keys(packages).filter((name) => !isPresent(packages[name]));
}

export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** The command as it must be run to have root's rights. */
export function asRoot(command, purpose) {
  if (process.getuid() === 0) return command;
  if (!isPresent('sudo')) fail(`Only root can ${purpose}, and there is no sudo. Run this again as root.`);
  console.error(`Using sudo to ${purpose}.`);
  return ['sudo', ...command];
}

export function installPackages(names) {
  const missing = missingPackages(names);
  if (missing.length === 0) return;
  const list = missing.join(' ');
  console.error(`Missing system packages: ${list}`);
  if (!isPresent('apt-get')) fail("Those are their names in Debian. Install this system's equivalents and try again.");

  const aptGet = 'DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300';
  // One broken source fails the update, and need not be one that these packages come from.
  const steps = [`${aptGet} update`, `${aptGet} install --yes --no-install-recommends ${list} || exit`];
  for (const name of unwantedServices.filter((service) => missing.includes(service))) {
    steps.push(`systemctl disable --now ${name} 2>/dev/null || true`);
  }
  const [program, ...args] = asRoot(['sh', '-c', steps.join('\n')], 'install them');
  if (spawnSync(program, args, { stdio: ['inherit', 2, 2] }).status !== 0) fail(`Could not install: ${list}`);
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const [verb, ...names] = process.argv.slice(2);
  if (verb === 'install') installPackages(names);
  else if (verb === 'missing') console.log(missingPackages(names).join(' '));
  else fail(`Usage: system-packages.mjs missing|install ${Object.keys(groups).join('|')}...`);
}
