import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { packagePath } from '../../../src/platform/system/package.ts';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { bootstrap, mainMirror } from '../../../worker-agent/os/debian.ts';

// Debian's netboot installer, unchanged, and as much of a mirror as it needs. The lab has no route to a real one.

const SUITE = 'trixie';
const NETBOOT = 'debian-installer-13-netboot-amd64';
const IMAGES = 'usr/lib/debian-installer/images/13/amd64/text/debian-installer/amd64';

/** The base system has these besides the required packages. A real one has more, which would only take longer. */
const IMPORTANT = [
  'systemd-sysv',
  'udev',
  'apt',
  'apt-utils',
  'debconf-i18n',
  'adduser',
  'iproute2',
  'netbase',
  'tasksel',
  'kmod',
  'procps',
];
const OPTIONAL = [
  // The installer's own kernel, and not a newer one from the security archive.
  `linux-image-amd64/${SUITE}`,
  ...['initramfs-tools', 'busybox', 'zstd', 'locales', 'console-setup', 'e2fsprogs', 'dosfstools'],
  ...['grub-efi-amd64', 'grub-efi-amd64-signed', 'shim-signed', 'efibootmgr'],
  ...['openssh-server', 'sudo', 'wget', 'systemd-resolved', 'dbus', 'tzdata', 'util-linux-extra', 'pciutils'],
];
const UNUSED_UDEBS = /gtk|font|^lib(x|at|pango|cairo)|xorg|espeak|sound|edu|cros|depthcharge|iscsi|nbd|[xj]fs|btrfs/;
const DRIVERS = ['ext4', 'crc32c_generic', 'virtio_blk', 'nvme', 'md_mod', 'dm_mod', 'ahci', 'sr_mod'];

const field = (stanza: string, name: string) => new RegExp(`^${name}: (.*)`, 'm').exec(stanza)?.[1] ?? '';
const sh = (script: string, ...args: string[]) => run('sh', ['-ec', script, 'sh', ...args]);

/** Downloads packages with their dependencies, checked by apt. */
async function download(scratch: string, pool: string) {
  await bootstrap(
    join(scratch, 'download'),
    [...IMPORTANT, ...OPTIONAL, NETBOOT],
    [
      ...['--variant=extract', '--mode=chrootless', '--skip=check/chrootless', '--architectures=amd64'],
      '--include=?or(?priority(required),?essential)',
      `--extract-hook=cp "$1"/var/cache/apt/archives/*.deb ${pool}`,
    ],
  );
}

/** The installer's own components. Those for its drivers and for ext4 are made below. */
async function downloadUdebs(pool: string, installed: string) {
  const mirror = (await mainMirror()).replace(/\/$/, '');
  const index = await sh(
    'curl -fsS "$1" | xz -d',
    `${mirror}/dists/${SUITE}/main/debian-installer/binary-amd64/Packages.xz`,
  );
  const priorities = new Map<string, string>();
  for (const stanza of index.trim().split('\n\n')) {
    const name = field(stanza, 'Package');
    const isReplaced = field(stanza, 'Kernel-Version') || /^(e2fsprogs|util-linux)\b/.test(field(stanza, 'Source'));
    if (isReplaced || UNUSED_UDEBS.test(name) || installed.includes(`Package: ${name}\n`)) continue;
    const path = field(stanza, 'Filename');
    // Most are never asked for, and the installer reports one that it needs and cannot get.
    await run('curl', ['-fsS', '-o', join(pool, basename(path)), `${mirror}/${path}`]).catch(() => undefined);
    priorities.set(name, field(stanza, 'Priority'));
  }
  return priorities;
}

/** A caching mirror may lack the udebs of the newest point release, so these are made from the ordinary packages. */
async function repackUdebs(scratch: string, pool: string, kernel: string) {
  const from = join(scratch, 'download');
  const pack = async (name: string, control: string, script: string) => {
    const root = join(scratch, name);
    await mkdir(join(root, 'DEBIAN'), { recursive: true });
    const common = 'Version: 99\nArchitecture: amd64\nPriority: standard\nMaintainer: lab\nDescription: repacked\n';
    await writeFile(join(root, 'DEBIAN/control'), `Package: ${name}\n${common}${control}`);
    await sh(`cd ${from}; ${script}; dpkg-deb -Zxz -b "$1" ${pool}/${name}_99_amd64.udeb`, root);
  };
  const libraries = 'usr/lib/*/libext2fs.so* usr/lib/*/libe2p.so* usr/lib/*/libcom_err.so*';
  await pack(
    'e2fsprogs-udeb',
    '',
    `cp -a --parents ${libraries} usr/sbin/*2fs* usr/sbin/mkfs.ext* etc/mke2fs.conf "$1"`,
  );
  await pack(
    `ext4-modules-${kernel}-di`,
    `Kernel-Version: ${kernel}\nProvides: ext2-modules, ext3-modules, ext4-modules, md-modules\n`,
    `depmod -b usr ${kernel}
     modprobe -d usr -S ${kernel} --show-depends -a ${DRIVERS.join(' ')} | grep -o 'usr/lib/modules/[^ ]*' | sort -u |
       xargs cp --parents -t "$1"`,
  );
}

async function indexOf(pool: string, suffix: string, priorityOf: (name: string, own: string) => string) {
  const stanzas = [];
  for (const file of (await readdir(pool)).filter((name) => name.endsWith(suffix))) {
    const data = await readFile(join(pool, file));
    const control = (await run('dpkg-deb', ['-f', join(pool, file)])).trim();
    const priority = priorityOf(field(control, 'Package'), field(control, 'Priority') || 'optional');
    const sums = `Size: ${data.length}\nSHA256: ${createHash('sha256').update(data).digest('hex')}`;
    stanzas.push(
      `${control.replace(/^Priority: .*\n/m, '')}\nPriority: ${priority}\nFilename: pool/${file}\n${sums}\n`,
    );
  }
  return stanzas.join('\n');
}

async function writeIndexes(mirror: string, indexes: Record<string, string>) {
  const sums = [];
  for (const [directory, text] of Object.entries(indexes)) {
    await mkdir(join(mirror, 'dists', SUITE, directory), { recursive: true });
    await writeFile(join(mirror, 'dists', SUITE, directory, 'Packages'), text);
    await writeFile(join(mirror, 'dists', SUITE, directory, 'Release'), 'Architecture: amd64\n');
    sums.push(` ${createHash('sha256').update(text).digest('hex')} ${Buffer.byteLength(text)} ${directory}/Packages\n`);
  }
  const head = `Origin: Debian\nLabel: Debian\nSuite: stable\nCodename: ${SUITE}\nDate: Sat, 09 Aug 2025 00:00:00 UTC`;
  const release = `${head}\nArchitectures: amd64\nComponents: main\nSHA256:\n${sums.join('')}`;
  await writeFile(join(mirror, 'dists', SUITE, 'Release'), release);
  await sh(`ln -s ${SUITE} "$1"/dists/stable`, mirror);
}

/** `mirror` is a directory to serve as /debian. It is not signed. */
export async function debianInstaller() {
  const inputs = [packagePath('test/vm/extended/debian-mirror.ts')];
  const directory = await cached({ name: 'debian-mirror', inputs }, async (output, scratch) => {
    const pool = join(output, 'debian/pool');
    await mkdir(pool, { recursive: true });
    await download(scratch, pool);
    // apt writes an epoch's colon as %3a, which a URL would not keep.
    await sh(`cd "$1"; rm ${NETBOOT}_*; for file in *%*; do mv "$file" "$(echo "$file" | tr % -)"; done`, pool);
    await sh('cp "$1"/linux "$1"/initrd.gz "$2"', join(scratch, 'download', IMAGES), output);
    const installed = await sh('zcat "$1"/initrd.gz | cpio -i --quiet --to-stdout var/lib/dpkg/status', output);
    const priorities = await downloadUdebs(pool, installed);
    await repackUdebs(scratch, pool, /^Package: kernel-image-(.*)-di$/m.exec(installed)?.[1] ?? '');
    await writeIndexes(join(output, 'debian'), {
      'main/binary-amd64': await indexOf(pool, '.deb', (name, own) =>
        own === 'required' ? own : IMPORTANT.includes(name) ? 'important' : 'optional',
      ),
      'main/debian-installer/binary-amd64': await indexOf(pool, '.udeb', (name, own) => priorities.get(name) ?? own),
    });
  });
  return { kernel: join(directory, 'linux'), initrd: join(directory, 'initrd.gz'), mirror: join(directory, 'debian') };
}
