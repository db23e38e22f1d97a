# Erases every fixed disk, by the drive's built-in erase where it has one, and switches the machine off.
apiVersion: ingot/v1
kind: Template
metadata:
  name: decommission
spec:
  tasks:
    - name: erase
      actions:
        - { name: wipe, uses: wipe, with: { all: true, method: secure, fallback: zero } }
        - { name: switch off, uses: power-off }
