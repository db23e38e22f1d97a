import { mkdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { lines, run } from '../../../../worker-agent/os/command.ts';
import { bootstrap } from '../../../../worker-agent/os/debian.ts';
import { kernelVersion } from '../../../../worker-agent/os/drivers.ts';
import { grubPackages } from './bootable-disk.ts';
import { type DiskImage, diskImage, writeInitramfs } from './disk-image.ts';

const packages = [
  ...['linux-image-amd64', 'tiny-initramfs', 'busybox-static', ...grubPackages],
  ...['systemd-sysv', 'udev', 'dbus', 'iproute2', 'netplan.io', 'openssh-server', 'sudo'],
  ...['cloud-init', 'cloud-guest-utils', 'e2fsprogs', 'fdisk'],
];

const leftOut = [
  ...['doc', 'man', 'info', 'locale'].map((name) => `/usr/share/${name}`),
  ...['sound', 'gpu', 'media', 'infiniband', 'iio', 'staging', 'wireless'].map((name) => `/usr/lib/modules/*/${name}`),
];

const files: Record<string, string> = {
  'etc/fstab': 'LABEL=root / ext4 defaults 0 0\n',
  'etc/hostname': 'unnamed\n',
  'etc/machine-id': '',
  'etc/resolv.conf': '',
  'etc/cloud/cloud.cfg.d/90-lab.cfg': `# With any other list, cloud-init probes the network for a cloud's metadata service.
datasource_list: [NoCloud, None]
# Under emulation, an RSA key or a locale takes longer than all the rest.
ssh_genkeytypes: [ed25519]
locale: false
`,
};

/** Nothing in the lab needs these, and each costs time under emulation. */
const maskedUnits = {
  timer: 'apt-daily apt-daily-upgrade dpkg-db-backup e2scrub_all fstrim',
  mount: 'dev-hugepages dev-mqueue sys-fs-fuse-connections sys-kernel-config sys-kernel-debug sys-kernel-tracing',
  automount: 'proc-sys-fs-binfmt_misc',
  service: `e2scrub_reap getty-static getty@tty1 grub-common ldconfig modprobe@ sshd-keygen systemd-binfmt
    systemd-hwdb-update systemd-journal-catalog-update systemd-modules-load systemd-pstore systemd-sysusers`,
};

const mountRoot = `for module in /modules/*; do insmod "$module"; done
until device=$(findfs LABEL=root 2>/dev/null); do sleep 0.2; done
mount -t ext4 "$device" /root
umount /proc
mount --move /dev /root/dev
exec switch_root /root /sbin/init
`;

async function writeRootInitramfs(root: string, version: string): Promise<void> {
  const drivers = ['virtio_blk', 'nvme', 'crc32c_generic', 'ext4'];
  const plan = await run('modprobe', ['-d', root, '-S', version, '--show-depends', '--all', ...drivers]);
  const paths = new Set(lines(plan).flatMap((line) => line.match(/^insmod (\S+)/)?.[1] ?? []));
  const modules = await Promise.all(
    [...paths].map(async (path, index) => ({
      path: `modules/${String(index).padStart(2, '0')}-${basename(path)}`,
      data: await readFile(path),
    })),
  );
  await writeInitramfs(join(root, `boot/initrd.img-${version}`), root, mountRoot, modules);
}

/** A small Debian with cloud-init and SSH, for virtio and NVMe disks. */
export function debianImage(): Promise<DiskImage> {
  return diskImage('debian', async (scratch) => {
    const root = join(scratch, 'root');
    await bootstrap(root, packages, [
      ...['--mode=root', '--variant=apt', '--architectures=amd64', '--dpkgopt=force-unsafe-io'],
      ...leftOut.map((path) => `--dpkgopt=path-exclude=${path}/*`),
    ]);
    for (const [path, text] of Object.entries(files)) {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await writeFile(join(root, path), text);
    }
    for (const [type, names] of Object.entries(maskedUnits)) {
      for (const name of names.split(/\s+/))
        await symlink('/dev/null', join(root, `etc/systemd/system/${name}.${type}`));
    }
    for (const type of ['rsa', 'ecdsa', 'ed25519']) {
      for (const suffix of ['', '.pub']) await rm(join(root, `etc/ssh/ssh_host_${type}_key${suffix}`), { force: true });
    }
    await run('chroot', [root, 'systemctl', 'enable', 'systemd-networkd']);
    const version = await kernelVersion(root);
    await writeRootInitramfs(root, version);
    return { root, tools: root, kernelVersion: version, sizeMiB: 1024 };
  });
}
