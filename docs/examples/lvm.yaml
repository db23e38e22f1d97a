# Root, /var and swap on LVM, on the system disk. The first boot is by kexec, which skips the firmware.
# The archive must hold a kernel, GRUB, lvm2, xfsprogs and cloud-init.
apiVersion: ingot/v1
kind: Template
metadata:
  name: lvm
spec:
  parameters:
    archive: { required: true, description: The URL of a root filesystem archive }
    checksum: { default: "" }
    sshKeys: { type: list, required: true }
  timeout: 1h
  tasks:
    - name: install
      actions:
        - { name: wipe, uses: wipe }
        - name: partition
          uses: partition
          with:
            partitions:
              - { name: bios, type: bios-boot, size: 1MiB }
              - { name: esp, type: efi, size: 512MiB }
              - { name: boot, size: 1GiB }
              - { name: system, type: lvm, size: rest }
        - name: volumes
          uses: lvm
          with:
            group: system
            members: [{ partition: system }]
            volumes: [{ name: root, size: 40% }, { name: swap, size: 1GiB }, { name: var, size: rest }]
        - { name: format esp, uses: format, with: { partition: esp, filesystem: vfat } }
        - { name: format boot, uses: format, with: { partition: boot, filesystem: ext4 } }
        - { name: format root, uses: format, with: { device: /dev/system/root, filesystem: ext4 } }
        - { name: format var, uses: format, with: { device: /dev/system/var, filesystem: xfs } }
        - { name: format swap, uses: format, with: { device: /dev/system/swap, filesystem: swap } }
        - name: unpack
          uses: unpack
          with:
            archive: "{{params.archive}}"
            checksum: "{{params.checksum}}"
            mounts: &mounts
              - { path: /, device: /dev/system/root }
              - { path: /boot, partition: boot }
              - { path: /boot/efi, partition: esp }
              - { path: /var, device: /dev/system/var, options: noatime }
              - { path: swap, device: /dev/system/swap }
        - { name: fstab, uses: fstab, with: { mounts: *mounts } }
        - { name: grub, uses: install-grub, with: { root: /dev/system/root } }
        - { name: boot entry, uses: boot-entry }
        - { name: seed, uses: cloud-init, with: { root: /dev/system/root } }
        - { name: start, uses: kexec, with: { root: /dev/system/root } }
        - { name: first boot, uses: await-boot }
  cloudInit:
    userData:
      hostname: "{{hardware.name}}"
      ssh_authorized_keys: "{{params.sshKeys}}"
