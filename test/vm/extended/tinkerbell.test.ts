import { expect, test } from 'vitest';
import { debianImage } from '../../../src/apps/lab/images/debian.ts';
import { subnet } from '../../../src/apps/lab/network.ts';
import { useLab } from '../support.ts';

const lab = useLab();

const template = `version: "0.1"
name: debian
global_timeout: 1800
tasks:
  - name: os installation
    worker: "{{.device_1}}"
    volumes:
      - /dev:/dev
    actions:
      - name: stream image
        image: quay.io/tinkerbell/actions/image2disk:latest
        timeout: 600
        environment:
          DEST_DISK: {{ index .Hardware.Disks 0 }}
          IMG_URL: {{ .image }}
          COMPRESSED: true
      - name: mark it
        image: quay.io/tinkerbell/actions/cexec:latest
        timeout: 180
        environment:
          BLOCK_DEVICE: {{ formatPartition (index .Hardware.Disks 0) 1 }}
          FS_TYPE: ext4
          CHROOT: y
          DEFAULT_INTERPRETER: /bin/sh -c
          CMD_LINE: '. /etc/os-release && echo "$ID in $SITE" > /etc/from-cexec'
          SITE: {{ .Hardware.Metadata.Facility.FacilityCode }}
      {{- range $path, $content := dict "cloud.cfg.d/99-metadata.cfg" .datasource "ds-identify.cfg" "datasource: Ec2" }}
      - name: write {{ base $path }}
        image: quay.io/tinkerbell/actions/writefile:latest
        timeout: 180
        environment:
          DEST_DISK: {{ formatPartition (index $.Hardware.Disks 0) 1 }}
          FS_TYPE: ext4
          DEST_PATH: /etc/cloud/{{ $path }}
          CONTENTS: {{ quote $content }}
          UID: 0
          GID: 0
          MODE: 0600
          DIRMODE: 0700
      {{- end }}
      - name: kexec into it
        image: ghcr.io/jacobweinstock/waitdaemon:latest
        timeout: 180
        pid: host
        environment:
          IMAGE: quay.io/tinkerbell/actions/kexec:latest
          WAIT_SECONDS: 5
          BLOCK_DEVICE: {{ formatPartition (index .Hardware.Disks 0) 1 }}
          FS_TYPE: ext4
        volumes:
          - /var/run/docker.sock:/var/run/docker.sock
`;

test("a machine installs from Tinkerbell's files, and gets its user-data from the metadata service", async () => {
  const machine = await lab().addMachine({ disks: [{ bus: 'virtio', sizeGiB: 2 }] });
  await lab().startServer();
  await lab().server.stop();
  await lab().server.start(['--metadata-addr', `${subnet.serverAddress}:50061`]);
  const mac = machine.hardware.nics[0]?.mac;
  const userData = {
    ssh_authorized_keys: [lab().sshKey],
    write_files: [{ path: '/etc/from-metadata', content: 'served' }],
  };
  const hardware = {
    apiVersion: 'tinkerbell.org/v1alpha1',
    kind: 'Hardware',
    metadata: { name: machine.name },
    spec: {
      disks: [{ device: '/dev/vda' }],
      userData: `#cloud-config\n${JSON.stringify(userData)}\n`,
      metadata: { facility: { facility_code: 'lab' }, instance: { id: mac, hostname: 'moved-in' } },
      interfaces: [
        { dhcp: { mac, ip: { address: machine.address, netmask: '255.255.255.0' } }, netboot: { allowPXE: true } },
      ],
    },
  };
  // With its own URLs, cloud-init asks no other address.
  const datasource = {
    datasource_list: ['Ec2', 'None'],
    datasource: { Ec2: { metadata_urls: [`http://${subnet.serverAddress}:50061`], strict_id: false } },
  };
  const map = {
    device_1: mac,
    image: await lab().serve((await debianImage()).path),
    datasource: JSON.stringify(datasource),
  };
  await lab().ingot(['hardware', 'push'], JSON.stringify(hardware));
  const [, id = ''] = /^Created Template: {2}(\S+)/.exec(await lab().ingot(['template', 'create'], template)) ?? [];
  const [, workflow = ''] =
    /^Created Workflow: {2}(\S+)/.exec(
      await lab().ingot(['workflow', 'create', '-t', id, '-r', JSON.stringify(map)]),
    ) ?? [];
  machine.powerOn();
  await machine.waitForConsole('starting the agent', 300);
  await lab().ingot(['workflow', 'wait', workflow, '--timeout', '10m']);

  const ssh = async (command: string) => (await lab().ssh(machine, command)).trim();
  expect(await ssh('cat /etc/from-metadata')).toBe('served');
  expect(await ssh('cat /etc/from-cexec')).toBe('debian in lab');
  expect(await ssh('hostname')).toBe('moved-in');
  expect(await ssh('cat /var/lib/cloud/data/instance-id')).toBe(mac);
  expect(await ssh('stat -c %a /etc/cloud/ds-identify.cfg')).toBe('600');
  expect(await lab().get('hardware', machine.name)).toMatchObject({ status: { phase: 'in-use' } });
});
