# A root filesystem mirrored over the first two disks of the Hardware record. Either disk boots, by BIOS or UEFI.
# The archive must hold a kernel, GRUB, mdadm and cloud-init.
apiVersion: ingot/v1
kind: Template
metadata:
  name: raid1
spec:
  parameters:
    archive: { required: true, description: The URL of a root filesystem archive }
    checksum: { default: "" }
    sshKeys: { type: list, required: true }
  timeout: 1h
  tasks:
    - name: install
      actions:
        - { name: wipe first disk, uses: wipe, with: { disk: &first "{{hardware.disks.[0]}}" } }
        - { name: wipe second disk, uses: wipe, with: { disk: &second "{{hardware.disks.[1]}}" } }
        - name: partition first disk
          uses: partition
          with:
            disk: *first
            partitions: &partitions
              - { name: bios, type: bios-boot, size: 1MiB }
              - { name: esp, type: efi, size: 512MiB }
              - { name: root, type: raid, size: rest }
        - { name: partition second disk, uses: partition, with: { disk: *second, partitions: *partitions } }
        - name: mirror
          uses: raid
          with:
            name: root
            level: 1
            members: [{ disk: *first, partition: root }, { disk: *second, partition: root }]
        - { name: format root, uses: format, with: { device: /dev/md/root, filesystem: ext4, label: root } }
        - { name: format first esp, uses: format, with: { disk: *first, partition: esp, filesystem: vfat } }
        - { name: format second esp, uses: format, with: { disk: *second, partition: esp, filesystem: vfat } }
        - name: unpack
          uses: unpack
          with:
            archive: "{{params.archive}}"
            checksum: "{{params.checksum}}"
            mounts: &mounts
              - { path: /, device: /dev/md/root }
              # nofail lets the system start when the first disk is the one that died.
              - { path: /boot/efi, disk: *first, partition: esp, options: "umask=0077,nofail" }
        - { name: fstab, uses: fstab, with: { mounts: *mounts } }
        - { name: initramfs, uses: run, with: { chroot: true, root: /dev/md/root, script: update-initramfs -u } }
        - { name: grub, uses: install-grub, with: { root: /dev/md/root } }
        - { name: boot entry, uses: boot-entry, with: { disks: [*first, *second] } }
        - { name: seed, uses: cloud-init, with: { root: /dev/md/root } }
        - { name: restart, uses: reboot }
        - { name: first boot, uses: await-boot }
  cloudInit:
    userData:
      hostname: "{{hardware.name}}"
      ssh_authorized_keys: "{{params.sshKeys}}"
