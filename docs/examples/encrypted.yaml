# An encrypted root on the system disk, which the machine's TPM unlocks at each boot. See encryption.md.
# The archive must hold a kernel, GRUB, cloud-init, dracut, cryptsetup, systemd-cryptsetup and tpm2-tools.
apiVersion: ingot/v1
kind: Template
metadata:
  name: encrypted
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
              - { name: root, size: rest }
        - { name: encrypt, uses: encrypt, with: { name: root, partition: root } }
        - { name: format esp, uses: format, with: { partition: esp, filesystem: vfat } }
        - { name: format boot, uses: format, with: { partition: boot, filesystem: ext4 } }
        - { name: format root, uses: format, with: { device: &root /dev/mapper/root, filesystem: ext4 } }
        - name: unpack
          uses: unpack
          with:
            archive: "{{params.archive}}"
            checksum: "{{params.checksum}}"
            mounts: &mounts
              - { path: /, device: *root }
              - { path: /boot, partition: boot }
              - { path: /boot/efi, partition: esp }
        - { name: fstab, uses: fstab, with: { mounts: *mounts } }
        - { name: grub, uses: install-grub, with: { root: *root } }
        - { name: boot entry, uses: boot-entry }
        - { name: seed, uses: cloud-init, with: { root: *root } }
        - { name: restart, uses: reboot }
        - { name: first boot, uses: await-boot }
  cloudInit:
    userData:
      hostname: "{{hardware.name}}"
      ssh_authorized_keys: "{{params.sshKeys}}"
