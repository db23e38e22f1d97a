apiVersion: ingot/v1
kind: Template
metadata:
  name: debian-installer
spec:
  description: Installs Debian with its own netboot installer, with your SSH keys for the user debian.
  parameters:
    kernel:
      required: true
      description: The library's name for the installer's file "linux".
    initrd:
      required: true
      description: The library's name for the installer's file "initrd.gz".
    sshKeys:
      type: list
      required: true
      description: Public keys, one on each line.
    mirrorHost:
      description: The host of a Debian mirror, with its port if that is not 80. By default the installer's own choice.
    mirrorDirectory:
      default: /debian
    proxy:
      description: The URL of an HTTP proxy for the mirror.
    packages:
      type: list
      description: More packages to install.
    preseed:
      description: Lines for the answer file. They replace the template's answers to the same questions.
  timeout: 2h
  tasks:
    - name: install
      actions:
        - name: installer
          uses: installer
          with:
            kernel: "{{params.kernel}}"
            initrd: "{{params.initrd}}"
            args: ["---"]
            hooks: debian
            startTimeout: 15m
            path: /preseed.cfg
            answers: |
              d-i debian-installer/locale string en_US.UTF-8
              d-i keyboard-configuration/xkb-keymap select us
              d-i time/zone string Etc/UTC
              d-i clock-setup/utc boolean true

              # Ingot has set the installer's network up, and writes the installed system's below.
              d-i netcfg/enable boolean false
              d-i netcfg/get_hostname string {{hardware.hostname}}
              d-i hw-detect/load_firmware boolean false

              {{#if params.mirrorHost}}
              d-i mirror/country string manual
              d-i mirror/http/hostname string {{params.mirrorHost}}
              d-i mirror/http/directory string {{params.mirrorDirectory}}
              {{/if}}
              d-i mirror/http/proxy string {{params.proxy}}

              d-i passwd/root-login boolean false
              d-i passwd/user-fullname string Debian
              d-i passwd/username string debian
              d-i passwd/user-password-crypted password *

              # Ingot answers partman-auto/disk and grub-installer/bootdev with the disk that it has chosen.
              d-i partman-auto/method string regular
              d-i partman-auto/choose_recipe select atomic
              d-i partman-efi/non_efi_system boolean true
              d-i partman-basicfilesystems/no_swap boolean false
              d-i partman-partitioning/confirm_write_new_label boolean true
              d-i partman/choose_partition select finish
              d-i partman/confirm boolean true
              d-i partman/confirm_nooverwrite boolean true
              d-i partman-lvm/confirm boolean true
              d-i partman-lvm/confirm_nooverwrite boolean true
              d-i grub-installer/only_debian boolean true
              d-i grub-installer/with_other_os boolean true

              tasksel tasksel/first multiselect standard
              d-i pkgsel/include string openssh-server sudo {{join params.packages " "}}
              popularity-contest popularity-contest/participate boolean false
              d-i finish-install/reboot_in_progress note

              # Ingot runs this after preseed/late_command, which so stays free for a command of yours.
              d-i ingot/late_command string set -e; \
                mkdir -p -m 700 /target/home/debian/.ssh; \
                (true{{#each params.sshKeys}}; echo {{base64 this}} | base64 -d; echo{{/each}}) >/target/home/debian/.ssh/authorized_keys; \
                chroot /target chown -R debian: /home/debian/.ssh; \
                (umask 337; echo 'debian ALL=(ALL) NOPASSWD: ALL' >/target/etc/sudoers.d/debian); \
                apt-install systemd-resolved; \
                sh /ingot/installer network /target

              {{indent params.preseed 0}}
        - { name: first boot, uses: await-boot }
