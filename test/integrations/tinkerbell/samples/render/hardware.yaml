apiVersion: tinkerbell.org/v1alpha1
kind: Hardware
metadata:
  name: web-01
  namespace: metal
  labels: { rack: r2 }
  annotations: { example.test/note: spare }
spec:
  disks:
    - device: /dev/sda
    - device: /dev/nvme1n1
  userData: |
    #cloud-config
    hostname: web-01
  metadata:
    facility: { facility_code: ams1, plan_slug: small }
    instance:
      id: web-01-a
      hostname: web-01.example.test
      tags: [blue, edge]
      ssh_keys: [ssh-ed25519 AAAA console]
      operating_system: { distro: debian, version: 12.10 }
      ips:
        - { address: 192.0.2.21, family: 4, public: true }
        - { address: 2001:db8::21, family: 6 }
  interfaces:
    - dhcp:
        mac: 52:54:00:12:34:56
        hostname: web-01
        arch: x86_64
        uefi: true
        name_servers: [192.0.2.53]
        ip: { address: 192.0.2.21, netmask: 255.255.255.128, gateway: 192.0.2.1 }
      netboot: { allowPXE: true }
