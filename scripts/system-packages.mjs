// Every system package that Ingot needs, by purpose. Plain Node, because it runs before `npm ci`.
//   node scripts/system-packages.mjs list|missing|install GROUP...
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const diskTools = { fdisk: 'sfdisk', e2fsprogs: 'mke2fs', dosfstools: 'mkfs.fat', mtools: 'mcopy' };

/** Each package has its Debian and Ubuntu name, and a program or file by which it is found on any system. */
const groups = {
  database: { postgresql: 'initdb' },
  backup: { 'postgresql-client': 'pg_dump' },
  server: {
    iproute2: 'ip',
    ipmitool: 'ipmitool',
    zstd: 'zstd',
    'xz-utils': 'xz',
    bzip2: 'bzip2',
    'grub-common': 'grub-fstest',
    xorriso: 'xorriso',
    mtools: 'mcopy',
  },
  'boot-image': {
    mmdebstrap: 'mmdebstrap',
    'debian-archive-keyring': '/usr/share/keyrings/debian-archive-keyring.gpg',
    gpg: 'gpg',
    kmod: 'depmod',
    'squashfs-tools': 'mksquashfs',
  },
  'image-build': {
    curl: 'curl',
    mmdebstrap: 'mmdebstrap',
    'debian-archive-keyring': '/usr/share/keyrings/debian-archive-keyring.gpg',
    gpg: 'gpg',
    mount: 'losetup',
    mtools: 'mcopy',
    zstd: 'zstd',
  },
  lab: {
    ...diskTools,
    'qemu-system-x86': 'qemu-system-x86_64',
    'ipxe-qemu': '/usr/lib/ipxe/qemu/efi-virtio.rom',
    ovmf: '/usr/share/OVMF/OVMF_CODE_4M.fd',
    busybox: 'busybox',
    'openssh-client': 'ssh',
    curl: 'curl',
    openipmi: 'ipmi_sim',
    ipmitool: 'ipmitool',
    radvd: 'radvd',
  },
  'lab-extended': {
    'openvswitch-switch': '/usr/lib/openvswitch-switch/ovs-vswitchd',
    'qemu-system-arm': 'qemu-system-aarch64',
    'qemu-efi-aarch64': '/usr/share/AAVMF/AAVMF_CODE.fd',
    'u-boot-qemu': '/usr/lib/u-boot/qemu_arm64/u-boot.bin',
  },
  test: {
    ...diskTools,
    'apache2-utils': 'htpasswd',
    aria2: 'aria2c',
    atftp: 'atftp',
    binutils: 'readelf',
    'btrfs-progs': 'mkfs.btrfs',
    busybox: 'busybox',
    cpio: 'cpio',
    crun: 'crun',
    'cryptsetup-bin': 'cryptsetup',
    curl: 'curl',
    'dnsmasq-base': 'dnsmasq',
    'docker-registry': 'docker-registry',
    fish: 'fish',
    gdisk: 'sgdisk',
    'gnutls-bin': 'gnutls-serv',
    isal: 'igzip',
    'isc-dhcp-client': 'dhclient',
    'isc-dhcp-relay': 'dhcrelay',
    'isc-dhcp-server': 'dhcpd',
    'kea-admin': 'perfdhcp',
    'kea-dhcp4-server': 'kea-dhcp4',
    'kea-dhcp6-server': 'kea-dhcp6',
    lbzip2: 'lbzip2',
    nftables: 'nft',
    openipmi: 'ipmi_sim',
    'openssh-client': 'ssh-keygen',
    openssl: 'openssl',
    pgbouncer: 'pgbouncer',
    policycoreutils: 'setfiles',
    prometheus: 'promtool',
    'python3-grpcio': '/usr/lib/python3/dist-packages/grpc',
    'python3-protobuf': '/usr/lib/python3/dist-packages/google/protobuf',
    'python3-sushy': '/usr/lib/python3/dist-packages/sushy',
    'qemu-utils': 'qemu-img',
    'selinux-utils': 'matchpathcon',
    skopeo: 'skopeo',
    swtpm: 'swtpm',
    'systemd-container': 'systemd-nspawn',
    'tftp-hpa': 'tftp',
    'tinyproxy-bin': 'tinyproxy',
    'tpm2-tools': 'tpm2_createek',
    xfsprogs: 'mkfs.xfs',
    zsh: 'zsh',
  },
  'image-bench': { nginx: 'nginx', 'qemu-block-extra': `/usr/lib/${machine()}-linux-gnu/qemu/block-curl.so` },
  browser: {
    'chromium-headless-shell': process.env.CHROMIUM ?? 'chromium-headless-shell',
    'fonts-dejavu-core': '/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf',
  },
  ci: { buildah: 'buildah', 'docker-compose': 'docker-compose', shellcheck: 'shellcheck' },
};

/** Debian would run these on the host's own networks. The tests start copies of their own, in private ones. */
const unwantedServices = [
  'docker-registry',
  'isc-dhcp-relay',
  'isc-dhcp-server',
  'kea-dhcp4-server',
  'kea-dhcp6-server',
  'nginx',
  'openvswitch-switch',
  'pgbouncer',
  'prometheus',
  'radvd',
];

// Installs the packages in $1 without starting any service, and keeps the services in $2 from starting at boot.
// A failed update is ignored: one broken source is enough to fail it, and these packages may come from another.
const installScript = `
export DEBIAN_FRONTEND=noninteractive
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
  trap 'rm -f $policy' EXIT
  trap 'exit 1' INT TERM HUP
  printf '#!/bin/sh\\nexit 101\\n' >$policy && chmod 755 $policy
fi
apt-get -q -o DPkg::Lock::Timeout=300 update
apt-get -q -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends $1 || exit
for service in $2; do update-rc.d $service disable || true; done`;

function isPresent(file) {
  if (file.startsWith('/')) return existsSync(file);
  const versions = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];
  const postgres = versions.map((version) => `/usr/lib/postgresql/${version}/bin`);
  const directories = [...(process.env.PATH ?? '').split(':'), '/usr/sbin', '/sbin', ...postgres];
  return directories.some((directory) => existsSync(join(directory, file)));
}

function packagesOf(names) {
  return Object.assign({}, ...names.map((name) => groups[name] ?? fail(`There is no group "${name}".`)));
}

function missingPackages(names) {
  const packages = packagesOf(names);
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

  const services = missing.filter((name) => unwantedServices.includes(name)).join(' ');
  const [program, ...args] = asRoot(['sh', '-c', installScript, 'sh', list, services], 'install them');
  if (spawnSync(program, args, { stdio: ['inherit', 2, 2] }).status !== 0) fail(`Could not install: ${list}`);
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const [verb, ...names] = process.argv.slice(2);
  if (verb === 'install') installPackages(names);
  else if (verb === 'list') console.log(Object.keys(packagesOf(names)).join(' '));
  else if (verb === 'missing') console.log(missingPackages(names).join(' '));
  else fail(`Usage: system-packages.mjs list|missing|install ${Object.keys(groups).join('|')}...`);
}
