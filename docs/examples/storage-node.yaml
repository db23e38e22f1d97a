# A machine for raid1.yaml: two system drives among many, an LACP bond, and a tagged VLAN for storage traffic.
apiVersion: ingot/v1
kind: Hardware
metadata:
  name: storage-01
spec:
  # The template erases these two and opens no other disk for writing.
  disks: [{ serial: S64FNE0R }, { serial: S64FNE0T }]
  interfaces:
    # It netboots from the bond's first member, untagged. The switch must accept a single port (LACP fallback).
    - { name: port0, mac: "52:54:00:00:01:00" }
    - { name: port1, mac: "52:54:00:00:01:01" }
    - name: bond0
      bond: { members: [port0, port1], mode: 802.3ad, lacpRate: fast, hashPolicy: layer3+4 }
      address: 192.0.2.101/24
    - { name: storage, vlan: { id: 20, link: bond0 }, address: 198.51.100.101/24 }
