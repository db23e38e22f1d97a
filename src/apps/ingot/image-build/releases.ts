import { type Mirrors, officialMirrors } from '../../../../worker-agent/os/mirrors.ts';

export interface Distribution {
  id: 'debian' | 'ubuntu';
  /** Whether an ordinary mirror carries the security updates too. */
  mirrorsHaveSecurity: boolean;
  components: string[];
  /** Its path is the same on this host, in the image, and in Debian's package. */
  keyring: { path: string; package: string };
  /** The most that a build holds at one time. */
  scratchGiB: number;
}

export interface Release {
  distribution: Distribution;
  codename: string;
  packages: string[];
}

const words = (text: string): string[] => text.split(/\s+/);

/** GRUB for BIOS is only `-bin`: grub-pc conflicts with grub-efi-amd64, and stops an upgrade to ask for a disk. */
const everywhere = words(`grub-efi-amd64 grub-efi-amd64-signed grub-pc-bin shim-signed efibootmgr
  intel-microcode amd64-microcode zstd systemd-sysv libpam-systemd udev dbus kmod login mount apparmor
  cloud-init cloud-guest-utils netplan.io iproute2 openssh-server sudo e2fsprogs dosfstools fdisk
  unattended-upgrades ca-certificates tzdata locales lsb-release netbase curl iputils-ping ethtool pciutils less nano`);

const debianDistribution: Distribution = {
  id: 'debian',
  mirrorsHaveSecurity: false,
  components: ['main', 'non-free-firmware'],
  keyring: { path: '/usr/share/keyrings/debian-archive-keyring.gpg', package: 'debian-archive-keyring' },
  scratchGiB: 4,
};

const debianFirmware = words('linux-free misc-nonfree bnx2 bnx2x cavium myricom netronome netxen qlogic realtek');

const debian = (codename: string, packages: string[]): Release => ({
  distribution: debianDistribution,
  codename,
  packages: [
    ...everywhere,
    ...words('linux-image-amd64 initramfs-tools busybox systemd-resolved systemd-timesyncd'),
    ...debianFirmware.map((name) => `firmware-${name}`),
    ...packages,
  ],
});

const ubuntuDistribution: Distribution = {
  id: 'ubuntu',
  mirrorsHaveSecurity: true,
  components: ['main', 'restricted', 'universe', 'multiverse'],
  keyring: { path: '/usr/share/keyrings/ubuntu-archive-keyring.gpg', package: 'ubuntu-keyring' },
  scratchGiB: 8,
};

/** linux-image-generic brings the drivers that the cloud images leave out. */
const ubuntu = (codename: string, packages: string[]): Release => ({
  distribution: ubuntuDistribution,
  codename,
  packages: [...everywhere, ...words('linux-image-generic linux-firmware ubuntu-keyring'), ...packages],
});

export const releases = {
  'debian-12': debian('bookworm', []),
  // The firmware of Intel's E810 has left firmware-misc-nonfree.
  'debian-13': debian('trixie', ['firmware-intel-misc']),
  // Here systemd-resolved is still a part of systemd, and nothing else merges /usr.
  'ubuntu-22.04': ubuntu('jammy', words('initramfs-tools systemd-timesyncd usrmerge')),
  'ubuntu-24.04': ubuntu('noble', words('initramfs-tools systemd-timesyncd systemd-resolved')),
  'ubuntu-26.04': ubuntu('resolute', words('dracut chrony systemd-resolved')),
};

export type ReleaseName = keyof typeof releases;
export const releaseNames = Object.keys(releases) as ReleaseName[];

export interface AptSource {
  url: string;
  suite: string;
}

export async function sourcesOf({ distribution, codename }: Release, given: Partial<Mirrors>): Promise<AptSource[]> {
  const url = given.mirror ?? (await officialMirrors(distribution.id)).mirror;
  const securityUrl =
    given.securityMirror ??
    (distribution.mirrorsHaveSecurity ? url : (await officialMirrors(distribution.id)).securityMirror);
  return [
    { url, suite: codename },
    { url, suite: `${codename}-updates` },
    { url: securityUrl, suite: `${codename}-security` },
  ];
}
