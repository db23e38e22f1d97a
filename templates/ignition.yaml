apiVersion: ingot/v1
kind: Template
metadata:
  name: ignition
spec:
  description: Installs Flatcar or Fedora CoreOS with an Ignition config of your own.
  parameters:
    image:
      required: true
      description: The URL of the system's disk image, or a name in the image library.
    checksum:
      description: sha256:HEX of the file at that URL, or the URL of a checksum list.
    config:
      required: true
      description: Reaches Ignition byte for byte. Convert Butane first.
    skipCheck:
      type: boolean
      description: Installs the image even if it seems not to suit the machine.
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
        - { name: seed, uses: ignition }
        - { name: boot entry, uses: boot-entry }
        - { name: restart, uses: reboot }
        - { name: first boot, uses: await-boot }
  ignition:
    config: "{{params.config}}"
