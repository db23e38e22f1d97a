/** The programs that actions run, by the Debian package that has them. */
export const actionPrograms: Record<string, string[]> = {
  fdisk: ['sfdisk'],
  'util-linux': ['wipefs', 'blkid', 'blkdiscard', 'blockdev', 'partx', 'mkswap', 'fallocate', 'unshare'],
  mount: ['mount', 'umount', 'losetup'],
  e2fsprogs: ['mke2fs', 'e2fsck', 'resize2fs', 'chattr'],
  dosfstools: ['mkfs.fat'],
  xfsprogs: ['mkfs.xfs'],
  'btrfs-progs': ['mkfs.btrfs'],
  mdadm: ['mdadm'],
  lvm2: ['lvm'],
  dmsetup: ['dmsetup'],
  'cryptsetup-bin': ['cryptsetup'],
  'systemd-cryptsetup': ['systemd-cryptenroll'],
  tar: ['tar'],
  zstd: ['zstd'],
  'xz-utils': ['xz'],
  isal: ['igzip'],
  aria2: ['aria2c'],
  lbzip2: ['lbzip2'],
  efibootmgr: ['efibootmgr'],
  'kexec-tools': ['kexec'],
  'nvme-cli': ['nvme'],
  hdparm: ['hdparm'],
  'sg3-utils': ['sg_opcodes', 'sg_sanitize', 'sg_requests'],
  ipmitool: ['ipmitool'],
  tcpdump: ['tcpdump'],
  crun: ['crun'],
  'grub-common': ['grub-fstest'],
  policycoreutils: ['setfiles'],
};

/** The libraries that those programs load only when they need them, so that no ELF header names them. */
export const loadedLibraries: Record<string, string[]> = {
  'systemd-cryptsetup': ['cryptsetup/libcryptsetup-token-systemd-tpm2.so'],
  'libtss2-esys-3.0.2-0t64': ['libtss2-esys.so.0'],
  'libtss2-rc0t64': ['libtss2-rc.so.0'],
  'libtss2-tcti-device0t64': ['libtss2-tcti-device.so.0'],
};
