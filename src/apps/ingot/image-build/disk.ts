import { mkdir, truncate, writeFile } from 'node:fs/promises';
import { run } from '../../../../worker-agent/os/command.ts';
import { partitionTypes } from '../../../contract/protocol/actions/partition.ts';
import { MiB } from '../../../contract/protocol/scalars.ts';
import { ATTACH_DISK, inSandbox, PREPARE_ROOT, type SandboxOptions } from './sandbox.ts';
import type { FilesystemIds } from './system-files.ts';

export type SectorSize = 512 | 4096;

/** With 4096-byte sectors, FAT32 needs more than 256 MiB. */
const ESP_MIB = 512;
const ESP_START_MIB = 4;
const ROOT_X86_64 = '4F68BCE3-E8CD-4DB1-96E7-FBCAF984B709';

/** For sfdisk. Numbered as in the distributions' cloud images, with root last on the disk so that it can grow. */
function partitions(sectorSize: SectorSize): string[] {
  return [
    ...(sectorSize === 512 ? [`14: start=1MiB, size=3MiB, type=${partitionTypes['bios-boot'].gpt}`] : []),
    `15: start=${ESP_START_MIB}MiB, size=${ESP_MIB}MiB, type=${partitionTypes.efi.gpt}`,
    `1: start=${ESP_START_MIB + ESP_MIB}MiB, type=${ROOT_X86_64}`,
  ];
}

const MAKE_INITRAMFS = `
# These two would look at this host's CPU. On the machine that is right, so their settings are put back.
cp -p /etc/default/amd64-microcode /etc/default/intel-microcode /run
echo AMD64UCODE_INITRAMFS=early >>/etc/default/amd64-microcode
printf '%s\\n' IUCODE_TOOL_INITRAMFS=early IUCODE_TOOL_SCANCPUS=no >>/etc/default/intel-microcode
for kernel in /boot/vmlinuz-*; do
  version=\${kernel#/boot/vmlinuz-}
  if command -v dracut; then dracut --force --no-hostonly "/boot/initrd.img-$version" "$version"
  else update-initramfs -c -k "$version"; fi
done
cp -p /run/*-microcode /etc/default
`;

const WRITE_DISK = `
ROOT=$TREE
${PREPARE_ROOT}
${ATTACH_DISK}
cp -a "$LOOP" "$ROOT/dev"
{ echo 'label: gpt'; for line; do echo "\${LOOP}p$line"; done; } |
  chroot "$ROOT" sfdisk --quiet --no-reread --no-tell-kernel "$LOOP"
partx --update --nr 1:15 "$LOOP"
for partition in /sys/class/block/"\${LOOP#/dev/}"p*; do
  IFS=: read -r major minor <"$partition/dev"
  mknod "$ROOT/dev/\${partition##*/}" b "$major" "$minor"
done

# The image's own programs make its filesystems, so that its GRUB and fsck know every feature.
chroot "$ROOT" mkfs.fat -F 32 -S "$SECTOR_SIZE" -s $((4096 / SECTOR_SIZE)) -n UEFI -i "$ESP_ID" "\${LOOP}p15"
chroot "$ROOT" mkfs.ext4 -q -b 4096 -L root -U "$ROOT_ID" "\${LOOP}p1"
mount --bind "$TREE/dev" /dev
mount -t ext4 "\${LOOP}p1" "$TARGET"
cp --archive --one-file-system "$TREE/." "$TARGET"

for directory in dev proc sys run; do mount --bind "$TREE/$directory" "$TARGET/$directory"; done
# Without this link, GRUB's menu would name the loop device as root.
mkdir -p /dev/disk/by-uuid "$TARGET/boot/efi"
ln -s "\${LOOP}p1" "/dev/disk/by-uuid/$ROOT_ID"
# Not every host can mount FAT. grub-install examines the device that the mount names, and mcopy then fills it.
mount -t tmpfs "\${LOOP}p15" "$TARGET/boot/efi"
if [ "$SECTOR_SIZE" = 512 ]; then mkdir -p "$TARGET/boot/grub/i386-pc"; fi
chroot "$TARGET" sh -euc "$MAKE_INITRAMFS"
chroot "$TARGET" grub-install --target=x86_64-efi --efi-directory=/boot/efi --uefi-secure-boot
chroot "$TARGET" update-grub
ls "$TARGET/boot/efi/EFI/BOOT/BOOTX64.EFI" "$TARGET/boot/efi/EFI/BOOT/grubx64.efi"
mcopy -s -i "$DISK@@${ESP_START_MIB}M" "$TARGET/boot/efi/EFI" ::
umount --recursive "$TARGET"
`;

/** Writes the system in `tree` to a new disk image, with an initramfs, and GRUB for UEFI and, with 512-byte sectors, for BIOS. */
export async function writeDisk(
  disk: string,
  tree: string,
  { sectorSize, ids }: { sectorSize: SectorSize; ids: FilesystemIds },
  sandbox: SandboxOptions,
): Promise<void> {
  const usedMiB = Number.parseInt(await run('du', ['-smx', tree]), 10);
  await writeFile(disk, '');
  await truncate(disk, (ESP_MIB + Math.ceil(usedMiB * 1.2) + 768) * MiB);
  const target = `${tree}.mounted`;
  await mkdir(target, { recursive: true });
  await inSandbox(WRITE_DISK, {
    ...sandbox,
    args: partitions(sectorSize),
    variables: {
      DISK: disk,
      TREE: tree,
      TARGET: target,
      SECTOR_SIZE: String(sectorSize),
      ROOT_ID: ids.root,
      ESP_ID: ids.esp,
      MAKE_INITRAMFS,
    },
  });
}
