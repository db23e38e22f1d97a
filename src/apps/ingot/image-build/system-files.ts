import type { AptSource, Release } from './releases.ts';

export interface FilesystemIds {
  root: string;
  /** Eight hexadecimal digits, in capitals. */
  esp: string;
}

/**
 * Stands in for grub-install, which every upgrade of GRUB or shim runs. Debian has settings for some of this, but
 * Ubuntu's grub-multi-install ignores them.
 */
export const GRUB_INSTALL = `#!/bin/sh
# Runs grub-install.distrib so that it leaves the firmware's boot order alone, and this machine still netboots.
# To undo: rm /usr/sbin/grub-install && dpkg-divert --rename --remove /usr/sbin/grub-install
set -e
grub-install.distrib --no-nvram "$@"

# The firmware starts EFI/BOOT when it has no entry for this disk. If shim finds fbx64.efi there, it makes an entry and
# puts it first. If not, it starts the GRUB beside it.
for vendor in /boot/efi/EFI/debian /boot/efi/EFI/ubuntu; do
  [ -e "$vendor/shimx64.efi" ] || continue
  mkdir -p /boot/efi/EFI/BOOT
  cp "$vendor/grubx64.efi" "$vendor/mmx64.efi" "$vendor/grub.cfg" /boot/efi/EFI/BOOT
  cp "$vendor/shimx64.efi" /boot/efi/EFI/BOOT/BOOTX64.EFI
  rm -f /boot/efi/EFI/BOOT/fbx64.efi
done

# The packages upgrade only GRUB for UEFI.
case "$*" in *x86_64-efi*)
  if [ -d /boot/grub/i386-pc ]; then grub-install.distrib --target=i386-pc "$(grub-probe --target=disk /boot)"; fi
esac
`;

/** What an image has besides its packages, by path. */
export function systemFiles(
  { distribution, packages }: Release,
  sources: AptSource[],
  ids: FilesystemIds,
): Record<string, string> {
  const stanzas = sources.map(
    ({ url, suite }) => `Types: deb
URIs: ${url}
Suites: ${suite}
Components: ${distribution.components.join(' ')}
Signed-By: ${distribution.keyring.path}
`,
  );
  return {
    'etc/fstab': `UUID=${ids.root} / ext4 errors=remount-ro 0 1
UUID=${ids.esp.slice(0, 4)}-${ids.esp.slice(4)} /boot/efi vfat umask=0077 0 2
`,
    'etc/hostname': 'localhost\n',
    'etc/hosts': '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n',
    'etc/machine-id': '',
    // Under this name a release upgrade finds it.
    [`etc/apt/sources.list.d/${distribution.id}.sources`]: stanzas.join('\n'),
    // It must sort after Ubuntu's 90_dpkg.cfg, which lists every datasource.
    'etc/cloud/cloud.cfg.d/99-ingot.cfg': `# With any other list, cloud-init probes the network for a cloud's metadata service.
datasource_list: [NoCloud, None]
apt:
  preserve_sources_list: true
grub_dpkg:
  enabled: false
`,
    'etc/default/grub.d/90-ingot.cfg': `# The screen is last, and so is /dev/console. On a machine with no serial port, writing to ttyS0 fails.
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX console=ttyS0,115200 console=tty0"
GRUB_CMDLINE_LINUX_DEFAULT=""
# The firmware copies this one to its serial port.
GRUB_TERMINAL=console
GRUB_TIMEOUT_STYLE=menu
GRUB_TIMEOUT=2
GRUB_RECORDFAIL_TIMEOUT=2
GRUB_DISABLE_OS_PROBER=true
`,
    'etc/udev/rules.d/90-ingot-serial.rules': `# Serial over LAN is often the second port, and Linux takes only one as its console.
SUBSYSTEM=="tty", KERNEL=="ttyS1", ATTR{type}!="0", TAG+="systemd", ENV{SYSTEMD_WANTS}+="serial-getty@ttyS1.service"
`,
    ...(packages.includes('dracut')
      ? { 'etc/dracut.conf.d/90-ingot.conf': 'hostonly="no"\nearly_microcode="yes"\n' }
      : { 'etc/initramfs-tools/conf.d/ingot': 'MODULES=most\nRESUME=none\n' }),
  };
}
