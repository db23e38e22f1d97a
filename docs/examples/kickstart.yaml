# Rocky Linux, AlmaLinux, RHEL 9 and later, or Fedora, with Anaconda. The kernel and the initrd are in the repository's
# images/pxeboot. The machine needs about 4 GiB of memory. See docs/installers.md.
apiVersion: ingot/v1
kind: Template
metadata:
  name: kickstart
spec:
  parameters:
    kernel: { required: true }
    initrd: { required: true }
    repo: { required: true, description: The URL of a repository that has images/install.img }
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
            args: ["inst.ks=file:/ks.cfg", "inst.repo={{params.repo}}"]
            startTimeout: 20m
            path: /ks.cfg
            answers: |
              cmdline
              lang en_US.UTF-8
              keyboard us
              timezone Etc/UTC --utc
              network --hostname={{hardware.hostname}}
              rootpw --lock
              user --name=admin --groups=wheel
              {{#each params.sshKeys}}
              sshkey --username=admin {{quote this}}
              {{/each}}
              %include /tmp/ingot-disk.ks
              reboot

              %packages
              @core
              %end

              %pre --erroronfail
              set -e
              curl -fsSg --retry 10 -o /run/ingot {{quote installer.url}}/script
              sh /run/ingot follow tail -n +1 -F /tmp/anaconda.log /tmp/packaging.log
              disk=$(sh /run/ingot disks)
              cat >/tmp/ingot-disk.ks <<END
              ignoredisk --only-use=$disk
              clearpart --all --initlabel --drives=$disk
              bootloader --boot-drive=$disk
              autopart --type=plain --nohome
              END
              %end

              %pre-install
              sh /run/ingot stage installing packages
              %end

              %post --nochroot --erroronfail
              set -e
              echo 'admin ALL=(ALL) NOPASSWD: ALL' >/mnt/sysroot/etc/sudoers.d/admin
              sh /run/ingot network /mnt/sysroot
              sh /run/ingot done /mnt/sysroot
              %end

              %onerror
              sh /run/ingot fail Anaconda has stopped on an error
              %end
        - { name: first boot, uses: await-boot }
