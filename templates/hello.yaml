apiVersion: ingot/v1
kind: Template
metadata:
  name: hello
spec:
  description: Boots the agent, which reports the machine's disks and ports, and changes nothing.
  tasks:
    - name: hello
      actions:
        - { name: check in, uses: noop }
