apiVersion: ingot/v1
kind: Template
metadata:
  name: linux
spec:
  description: Installs any Linux image that has cloud-init, with your SSH keys for its default user.
  parameters:
    image:
      required: true
      description: The URL of a disk image, or a name in the image library.
    checksum:
      description: sha256:HEX of the file at that URL, or the URL of a checksum list.
    sshKeys:
      type: list
      required: true
      description: Public keys, one on each line.
    skipCheck:
      type: boolean
      description: Installs the image even if it seems to lack drivers for the machine.
    kexec:
      type: boolean
      description: Starts the installed system without going through the firmware again.
  timeout: 1h30m
  tasks:
    - name: install
      actions:
        - name: write
          uses: write-image
          with:
            image: "{{params.image}}"
            checksum: "{{params.checksum}}"
            skipCheck: "{{params.skipCheck}}"
        - { name: seed, uses: cloud-init }
        - { name: boot entry, uses: boot-entry }
        - { name: restart, uses: reboot, with: { kexec: "{{params.kexec}}" } }
        - { name: first boot, uses: await-boot }
  cloudInit:
    userData:
      hostname: "{{hardware.hostname}}"
      ssh_authorized_keys: "{{params.sshKeys}}"
