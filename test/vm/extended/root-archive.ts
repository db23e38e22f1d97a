import { appendFile, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { bootstrap } from '../../../worker-agent/os/debian.ts';

const initramfsPackages = {
  'initramfs-tools': ['initramfs-tools'],
  dracut: ['dracut', 'cryptsetup-bin', 'systemd-cryptsetup', 'tpm2-tools'],
};

const packages = [
  ...['linux-image-cloud-amd64', 'zstd', 'mdadm', 'lvm2', 'xfsprogs', 'e2fsprogs', 'dosfstools'],
  ...['grub2-common', 'grub-pc-bin', 'grub-efi-amd64-bin', 'efibootmgr'],
  ...['systemd-sysv', 'udev', 'dbus', 'iproute2', 'netplan.io', 'openssh-server', 'sudo', 'cloud-init'],
];

const files = {
  'etc/machine-id': '',
  'etc/resolv.conf': '',
  'etc/default/grub':
    'GRUB_TIMEOUT=0\nGRUB_DISTRIBUTOR=Debian\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="console=ttyS0 quiet"\n',
  // With any other list, cloud-init probes the network for a cloud's metadata service.
  'etc/cloud/cloud.cfg.d/90-lab.cfg': 'datasource_list: [NoCloud, None]\nssh_genkeytypes: [ed25519]\nlocale: false\n',
};

/** A Debian root filesystem with its own kernel, initramfs, GRUB and cloud-init, as a tar archive. */
export async function rootArchive(initramfs: keyof typeof initramfsPackages = 'initramfs-tools') {
  const entry = { name: 'root-archive', inputs: [fileURLToPath(import.meta.url)], settings: { initramfs } };
  const directory = await cached(entry, async (output, scratch) => {
    const root = join(scratch, 'root');
    await bootstrap(
      root,
      [...initramfsPackages[initramfs], ...packages],
      [
        ...['--mode=root', '--variant=apt', '--architectures=amd64', '--dpkgopt=force-unsafe-io'],
        ...['doc', 'man', 'locale'].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`),
      ],
    );
    for (const [path, text] of Object.entries(files)) await writeFile(join(root, path), text);
    if (initramfs === 'dracut') await writeFile(join(root, 'etc/dracut.conf.d/lab.conf'), 'compress="zstd -1"\n');
    else {
      // A short list keeps update-initramfs quick enough under emulation.
      await mkdir(join(root, 'etc/initramfs-tools/conf.d'), { recursive: true });
      await writeFile(join(root, 'etc/initramfs-tools/conf.d/lab'), 'MODULES=list\nCOMPRESSLEVEL=1\n');
      await appendFile(join(root, 'etc/initramfs-tools/modules'), 'virtio_pci\nvirtio_blk\nnvme\next4\nxfs\n');
    }
    await run('chroot', [root, 'systemctl', 'enable', 'systemd-networkd']);
    const options = ['--zstd', '--xattrs', '--exclude=ssh_host_*'];
    await run('tar', [...options, '-cf', join(output, 'root.tar.zst'), '-C', root, '.']);
  });
  return join(directory, 'root.tar.zst');
}
