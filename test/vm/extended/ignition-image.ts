import { mkdir, rm, truncate, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { grubPackages, writeBootableDisk } from '../../../src/apps/lab/images/bootable-disk.ts';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { bootstrap } from '../../../worker-agent/os/debian.ts';
import { kernelVersion } from '../../../worker-agent/os/drivers.ts';

const MiB = 2 ** 20;
const ROOT_MIB = 1024;

const packages = [
  ...['linux-image-amd64', 'dracut', 'dracut-network', 'ignition', 'busybox-static', ...grubPackages],
  ...['systemd-sysv', 'udev', 'dbus', 'iproute2', 'network-manager', 'curl', 'openssh-server'],
];

const excludedPaths = [
  ...['doc', 'man', 'info', 'locale'].map((name) => `/usr/share/${name}`),
  ...['sound', 'gpu', 'media', 'infiniband', 'iio', 'staging', 'wireless'].map((name) => `/usr/lib/modules/*/${name}`),
];

function debianWithIgnition() {
  const settings = { packages, excludedPaths };
  return cached({ name: 'ignition-tree', inputs: [], settings }, async (output) => {
    await bootstrap(join(output, 'root'), packages, [
      ...['--mode=root', '--variant=apt', '--architectures=amd64', '--dpkgopt=force-unsafe-io'],
      // The initramfs is made later.
      '--setup-hook=mkdir -p "$1"/etc/kernel/postinst.d && ln -s /bin/true "$1"/etc/kernel/postinst.d/dracut',
      '--dpkgopt=force-confold',
      ...excludedPaths.map((path) => `--dpkgopt=path-exclude=${path}/*`),
    ]);
  });
}

/** Where each system's initramfs takes the config from, what runs its network, and what would fight that for the ports. */
const SYSTEMS = {
  flatcar: { label: 'OEM', config: 'config.ign', units: 'systemd-networkd.service', absent: 'NetworkManager.service' },
  fedoraCoreos: {
    label: 'boot',
    config: 'ignition/config.ign',
    units: 'NetworkManager.service',
    absent: 'systemd-networkd.service systemd-networkd.socket',
  },
};

/** Debian's module leaves it to the distribution to bring the config. */
const glue = ({ label, config, units }) => ({
  'usr/lib/dracut/modules.d/35lab/module-setup.sh': `install() {
  inst_simple "$moddir/lab-config.service" "$systemdsystemunitdir/lab-config.service"
  $SYSTEMCTL -q --root "$initdir" add-requires ignition-complete.target lab-config.service
  inst_dir /usr/lib/ignition
  inst_binary /usr/bin/true /usr/sbin/setfiles
  ln -s /run/lab/${config} "$initdir/usr/lib/ignition/user.ign"
}
`,
  'usr/lib/dracut/modules.d/35lab/lab-config.service': String.raw`[Unit]
DefaultDependencies=no
Requires=dev-disk-by\x2dlabel-${label}.device
After=dev-disk-by\x2dlabel-${label}.device
Before=ignition-fetch-offline.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=mount --mkdir -o ro LABEL=${label} /run/lab
`,
  'etc/systemd/system/ignition-files.service.d/lab.conf':
    '[Unit]\nAfter=initrd-root-fs.target\n[Service]\nStandardOutput=journal+console\n',
  // Fedora CoreOS takes the initramfs's network down. NetworkManager would leave a port that has an address as it is.
  'etc/systemd/system/NetworkManager.service.d/lab.conf':
    "[Service]\nExecStartPre=sh -c 'ip address flush scope global; ip link set group default down; ip link set lo up'\n",
  'etc/systemd/system-preset/99-lab.preset': `enable ${units}\nenable ssh.service\ndisable *\n`,
  'etc/ssh/sshd_config.d/lab.conf': 'AuthorizedKeysFile .ssh/authorized_keys .ssh/authorized_keys.d/ignition\n',
  // Debian's Ignition always sets SELinux labels. It gets a policy's name, and a setfiles that does nothing.
  'etc/selinux/config': 'SELINUX=disabled\nSELINUXTYPE=none\n',
  'etc/fstab': 'LABEL=root / ext4 defaults 0 0\n',
  'etc/machine-id': 'uninitialized\n',
  'etc/hostname': 'unnamed\n',
});

const PREPARE = `mount -t proc proc /proc
  systemctl disable NetworkManager.service NetworkManager-wait-online.service
  systemctl mask systemd-firstboot.service ldconfig.service sshd-keygen.service
  dracut --quiet --no-hostonly --no-early-microcode --compress cat --modules 'systemd systemd-initrd dracut-systemd base rootfs-block
    kernel-modules udev-rules bash systemd-networkd ignition lab' --drivers 'virtio_blk virtio_net ext4 btrfs crc32c_generic' \\
    --install /etc/systemd/system/ignition-files.service.d/lab.conf /boot/dracut.img "$0"
  systemctl mask $1`;

const menu = (version: string) => `set timeout=0
menuentry Ignition {
  linux /boot/vmlinuz-${version} root=LABEL=root rw console=ttyS0,115200 quiet systemd.show_status=yes mitigations=off \
cryptomgr.notests init_on_alloc=0 audit=0 apparmor=0 panic=5 ignition.firstboot ignition.platform.id=metal
  initrd /boot/dracut.img
}
`;

/** Adds the partitions by which the agent knows the system. */
async function addPartitions(disk: string, system: keyof typeof SYSTEMS, scratch: string) {
  const [volume, files] = [join(scratch, 'volume'), join(scratch, 'files')];
  await mkdir(files);
  await writeFile(volume, '');
  await truncate(volume, 128 * MiB);
  if (system === 'flatcar') await run('mkfs.btrfs', ['-q', '--mixed', '-L', 'OEM', volume]);
  else {
    await writeFile(join(files, 'ignition.firstboot'), '');
    await run('mke2fs', ['-q', '-t', 'ext4', '-L', 'boot', '-d', files, volume]);
  }
  await truncate(disk, (ROOT_MIB + 132) * MiB);
  const usr = system === 'flatcar' ? ['--new=3:0:+1M', '--change-name=3:USR-A'] : [];
  await run('sgdisk', ['--move-second-header', `--new=2:${ROOT_MIB}M:+128M`, ...usr, disk]);
  await run('dd', [`if=${volume}`, `of=${disk}`, 'bs=1M', `seek=${ROOT_MIB}`, 'conv=notrunc,sparse']);
}

/**
 * Debian with its own `ignition` package and that package's dracut module. It keeps its config where the real system
 * does, and has that system's network manager. Ignition runs at every boot.
 */
export async function ignitionImage(system: keyof typeof SYSTEMS) {
  const tree = await debianWithIgnition();
  const entry = { name: `ignition-${system}`, inputs: [import.meta.filename], settings: { tree } };
  const directory = await cached(entry, async (output, scratch) => {
    const [root, disk] = [join(scratch, 'root'), join(output, `${system}.raw`)];
    await run('cp', ['--archive', join(tree, 'root'), root]);
    for (const [path, text] of Object.entries(glue(SYSTEMS[system]))) {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await writeFile(join(root, path), text);
    }
    await rm(join(root, 'var/lib/dbus/machine-id'), { force: true });
    const version = await kernelVersion(root);
    await run('unshare', ['--mount', '--net', 'chroot', root, 'sh', '-ec', PREPARE, version, SYSTEMS[system].absent]);
    await writeBootableDisk(disk, { root, tools: root, drivers: [], init: '', sizeMiB: ROOT_MIB });
    await writeFile(join(scratch, 'grub.cfg'), menu(version));
    const input = `cd /boot/grub\nrm grub.cfg\nwrite ${scratch}/grub.cfg grub.cfg\n`;
    await run('debugfs', ['-w', '-f', '-', `${disk}?offset=${16 * MiB}`], { input });
    await addPartitions(disk, system, scratch);
    await run('zstd', ['-q', '-1', '-T0', '--rm', disk]);
  });
  return join(directory, `${system}.raw.zst`);
}
