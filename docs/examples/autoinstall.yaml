# Ubuntu Server 24.04 and later. The kernel and the initrd are casper/vmlinuz and casper/initrd of the live server ISO.
# The machine loads the whole ISO into memory, and so needs about 6 GiB. See docs/installers.md.
apiVersion: ingot/v1
kind: Template
metadata:
  name: autoinstall
spec:
  parameters:
    kernel: { required: true }
    initrd: { required: true }
    iso: { required: true, description: The URL of the live server ISO }
    sshKeys: { type: list, required: true }
  timeout: 2h
  tasks:
    - name: install
      actions:
        - name: installer
          uses: installer
          with:
            kernel: "{{params.kernel}}"
            initrd: "{{params.initrd}}"
            args: [autoinstall, "url={{params.iso}}", "cloud-config-url={{installer.url}}/answers", "---"]
            startTimeout: 30m
            answers: |
              #cloud-config
              autoinstall:
                version: 1
                ssh: { install-server: true }
                user-data:
                  hostname: {{json hardware.hostname}}
                  ssh_authorized_keys: {{json params.sshKeys}}
                storage:
                  # No disk has this path. The last of the early commands replaces it, and the file is then read again.
                  layout: { name: direct, match: { path: /dev/ingot-disk } }
                early-commands:
                  - [curl, -fsSg, --retry, "10", -o, /run/ingot, "{{installer.url}}/script"]
                  - sh /run/ingot follow journalctl --boot --follow --lines=all
                  - sh /run/ingot stage installing
                  - disk=$(sh /run/ingot disks) && sed -i "s|/dev/ingot-disk|$disk|" /autoinstall.yaml
                late-commands:
                  - rm -f /target/etc/netplan/*.yaml
                  - "echo 'network: {config: disabled}' >/target/etc/cloud/cloud.cfg.d/99-zz-ingot.cfg"
                  - sh /run/ingot network /target
                  - sh /run/ingot done /target
                error-commands:
                  - sh /run/ingot fail the installer has stopped on an error
        - { name: first boot, uses: await-boot }
