apiVersion: ingot/v1
kind: Template
metadata:
  name: wipe
spec:
  description: Erases all data on every fixed disk. The reconciler runs it on accept, release and wipe.
  parameters:
    quick:
      type: boolean
      default: false
      description: Clear only partition tables and signatures. The data stays readable. Set by --quick.
    bmcUser: { default: "", description: A user to create on the BMC. Set by accept --bmc-user. }
    bmcPassword: { default: "", secret: true }
  # A machine with no BMC waits for someone to boot it.
  startTimeout: 7d
  # A full erase adds the time that the disks' size needs.
  timeout: 1h
  tasks:
    - name: wipe
      actions:
        - name: erase
          uses: wipe
          if: "{{not params.quick}}"
          with: { all: true, method: secure, fallback: zero }
        - name: quick wipe
          uses: wipe
          if: "{{params.quick}}"
          with: { all: true, method: quick }
        - name: create the BMC user
          uses: bmc-user
          if: "{{params.bmcUser}}"
          with: { username: "{{params.bmcUser}}", password: "{{params.bmcPassword}}" }
