apiVersion: ingot/v1
kind: Template
metadata:
  name: rescue
spec:
  description: Boots the machine into memory for a root login over SSH, and touches no disk.
  parameters:
    sshKeys:
      type: list
      required: true
      description: Public keys, one on each line.
  timeout: 25h
  tasks:
    - name: rescue
      actions:
        - { name: serve SSH, uses: rescue, with: { sshKeys: "{{params.sshKeys}}" } }
        - { name: restart, uses: reboot }
