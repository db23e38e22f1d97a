apiVersion: ingot/v1
kind: Template
metadata:
  name: retire
spec:
  description: Erases all data on every fixed disk and switches the machine off. The reconciler runs it on retire.
  startTimeout: 7d
  # The erase adds the time that the disks' size needs.
  timeout: 1h
  tasks:
    - name: retire
      actions:
        - { name: erase, uses: wipe, with: { all: true, method: secure, fallback: zero } }
        - { name: switch off, uses: power-off }
