apiVersion: ingot/v1
kind: Template
metadata:
  name: wipe
spec:
  description: Clears the partition tables and signatures of every fixed disk. The reconciler runs it on accept and release.
  # A machine with no BMC waits for someone to boot it.
  startTimeout: 7d
  timeout: 48h
  tasks:
    - name: wipe
      actions:
        - { name: erase, uses: wipe, with: { all: true, method: quick } }
