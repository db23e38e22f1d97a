apiVersion: ingot/v1
kind: Template
metadata:
  name: wipe
spec:
  description: Clears the partition tables and signatures of every fixed disk. The reconciler runs it on accept and release.
  parameters:
    bmcUser: { default: "", description: A user to create on the BMC. Set by accept --bmc-user. }
    bmcPassword: { default: "", secret: true }
  # A machine with no BMC waits for someone to boot it.
  startTimeout: 7d
  timeout: 48h
  tasks:
    - name: wipe
      actions:
        - { name: erase, uses: wipe, with: { all: true, method: quick } }
        - name: create the BMC user
          uses: bmc-user
          if: "{{params.bmcUser}}"
          with: { username: "{{params.bmcUser}}", password: "{{params.bmcPassword}}" }
