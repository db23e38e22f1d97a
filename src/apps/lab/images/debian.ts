import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { run } from '../../../../worker-agent/os/command.ts';
import { bootstrap } from '../../../../worker-agent/os/debian.ts';
import { packagePath } from '../../../platform/system/package.ts';
import { grubPackages } from './bootable-disk.ts';
import { type DiskImage, diskImage } from './disk-image.ts';

const packages = [
  ...['linux-image-amd64', 'tiny-initramfs', 'busybox-static', ...grubPackages],
  ...['systemd-sysv', 'udev', 'dbus', 'iproute2', 'netplan.io', 'openssh-server', 'sudo'],
  ...['cloud-init', 'cloud-guest-utils', 'e2fsprogs', 'fdisk'],
];

const excludedPaths = [
  ...['doc', 'man', 'info', 'locale'].map((name) => `/usr/share/${name}`),
  ...['sound', 'gpu', 'media', 'infiniband', 'iio', 'staging', 'wireless'].map((name) => `/usr/lib/modules/*/${name}`),
];

/** The lab's NICs, its source of randomness and its power button. */
const drivers = ['virtio_net', 'e1000e', 'virtio_rng', 'button', 'evdev'];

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
  'etc/systemd/system/systemd-udev-trigger.service.d/lab.conf': `[Service]
# The initramfs loads the drivers. Under emulation, probing every other device takes a third of the boot.
ExecStart=
ExecStart=udevadm trigger --action=add --subsystem-match=block --subsystem-match=net --subsystem-match=input
`,
};

/** Units and generators that the lab does not need, and that cost time under emulation. Each name replaces the `%`. */
const masked = {
  'system/%.timer': 'apt-daily apt-daily-upgrade dpkg-db-backup e2scrub_all fstrim',
  'system/%.mount': `dev-hugepages dev-mqueue sys-fs-fuse-connections sys-kernel-config sys-kernel-debug
    sys-kernel-tracing`,
  'system/%.automount': 'proc-sys-fs-binfmt_misc',
  'system/%.service': 'e2scrub_reap getty-static getty@tty1 grub-common ldconfig modprobe@ sshd-keygen',
  'system/systemd-%.service': `binfmt hwdb-update journal-catalog-update journal-flush modules-load network-generator
    pstore sysusers update-done`,
  'system-generators/systemd-%-generator': `debug getty gpt-auto hibernate-resume rc-local run ssh system-update sysv
    tpm2`,
};

const init = `mount -t ext4 "$(find_root)" /root
umount /proc
mount --move /dev /root/dev
exec switch_root /root /sbin/init
`;

/** A small Debian with cloud-init and SSH, for the lab's NICs and for virtio and NVMe disks. */
export function debianImage(): Promise<DiskImage> {
  return diskImage('debian', packagePath('src/apps/lab/images/debian.ts'), async (scratch) => {
    const root = join(scratch, 'root');
    await bootstrap(root, packages, [
      ...['--mode=root', '--variant=apt', '--architectures=amd64', '--dpkgopt=force-unsafe-io'],
      ...excludedPaths.map((path) => `--dpkgopt=path-exclude=${path}/*`),
    ]);
    for (const [path, text] of Object.entries(files)) {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await writeFile(join(root, path), text);
    }
    await mkdir(join(root, 'etc/systemd/system-generators'), { recursive: true });
    for (const [path, names] of Object.entries(masked)) {
      for (const name of names.split(/\s+/))
        await symlink('/dev/null', join(root, 'etc/systemd', path.replace('%', name)));
    }
    await run('chroot', [root, 'sh', '-ec', 'rm -f /etc/ssh/ssh_host_*; systemctl enable systemd-networkd']);
    return { root, tools: root, drivers, init, sizeMiB: 1024 };
  });
}
