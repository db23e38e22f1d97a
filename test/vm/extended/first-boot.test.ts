import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, test } from 'vitest';
import { debianImage } from '../../../src/apps/lab/images/debian.ts';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { until } from '../../../src/apps/lab/until.ts';
import { cached } from '../../../worker-agent/os/cache.ts';
import { lines, run } from '../../../worker-agent/os/command.ts';
import { debianTree } from '../../features/networks/support/debian.ts';
import { AGENT } from '../../support/processes.ts';
import { useLab } from '../support.ts';
import { PLAIN_PORTS } from './lacp-switch.ts';

const lab = useLab();
beforeAll(() => Promise.all([debianImage(), lab().startServer()]));

const absentPort = ({ hardware }: Machine) => ({ name: 'spare', mac: hardware.nics[0].mac.replace(/..$/, '99') });

/** The agent runs as a plain process on the machine's disk file, which saves a netboot. Then the machine starts. */
async function installAndStart(machine: Machine, interfaces: object[], userData: object, changes: object[] = []) {
  const { name, hardware } = machine;
  const write = { uses: 'write-image', with: { image: await lab().serve((await debianImage()).path) } };
  const actions = [write, ...changes, { uses: 'cloud-init' }, { uses: 'reboot' }, { uses: 'await-boot' }];
  await lab().apply('Hardware', name, { interfaces });
  await lab().apply('Template', name, {
    tasks: [{ name, actions: actions.map((action, index) => ({ name: `step ${index + 1}`, ...action })) }],
    cloudInit: { userData: { ssh_authorized_keys: [lab().sshKey], ...userData } },
  });
  await lab().ingot(['workflow', 'create', '-t', name, '-r', name, '--name', name]);
  const variables = lines(await lab().ingot(['hardware', 'agent-env', name]));
  // The installed system reports to the address at which the agent found the server.
  const reachable = variables.map((line) => line.replace(/127\.0\.0\.1|localhost/, lab().network.subnet.serverAddress));
  const disk = `/dev/vda=${hardware.disks[0].path}`;
  await lab().network.run('env', [...reachable, process.execPath, AGENT, '--disk', disk]);
  // An LACP bond of ports with no speed has no carrier, and NetworkManager then sets up no VLAN on it.
  machine.powerOn(PLAIN_PORTS, false);
}

const ended = (name: string) =>
  until(
    `the report of ${name}`,
    780,
    async () => {
      const { status } = await lab().get('workflow', name);
      return status.finishedAt && status;
    },
    10_000,
  );

test.concurrent('with netplan, a machine that lacks a port, restarts in runcmd and then switches off reports success', async () => {
  const machine = await lab().addMachine({ name: 'netplan', nics: ['virtio', 'virtio'] });
  const [first, second] = machine.hardware.nics;
  const interfaces = [
    { name: 'eth1', mac: first.mac, address: `${machine.address}/24` },
    { name: 'eth0', mac: second.mac, dhcp: false },
    absentPort(machine),
  ];
  await installAndStart(machine, interfaces, {
    bootcmd: ['ip -brief address | sed "s/^/link: /" >/dev/ttyS0'],
    runcmd: ['reboot', 'sleep 600'],
    power_state: { mode: 'poweroff' },
  });
  expect(await ended('netplan')).toMatchObject({ state: 'success' });
  await until('the machine to switch off', 180, () => !machine.isOn || undefined);
  expect(machine.console.match(new RegExp(`link: eth1 +UP +${machine.address}/24`, 'g'))).toHaveLength(2);
});

/** Turns the lab's Debian into a system like Rocky, which has NetworkManager and no netplan. */
async function toNetworkManager() {
  const tree = await debianTree();
  const entry = { name: 'network-manager', inputs: [fileURLToPath(import.meta.url)], settings: { tree } };
  const directory = await cached(entry, async (output) => {
    const parts =
      'usr/sbin/NetworkManager usr/bin/nm* usr/lib/*-linux-gnu usr/lib/systemd/system/Network* usr/share/dbus-1';
    await run('sh', ['-c', `tar -cf "$0" ${parts}`, join(output, 'files.tar')], { cwd: tree });
  });
  const archive = await lab().serve(join(directory, 'files.tar'));
  const script = `rm /usr/sbin/netplan /usr/lib/systemd/system-generators/netplan
    systemctl mask systemd-networkd.service systemd-networkd.socket systemd-networkd-wait-online.service
    systemctl enable NetworkManager.service
    # As on Red Hat's systems, cloud-init's second stage comes after NetworkManager.
    sed -i -e '/^Before=sysinit/d' -e 's/^After=networking.service/After=NetworkManager-wait-online.service/' \\
      /usr/lib/systemd/system/cloud-init-network.service`;
  return [
    { uses: 'unpack', with: { archive, mounts: [{ path: '/', partition: 1 }] } },
    { uses: 'run', with: { chroot: true, script } },
  ];
}

test.concurrent('with NetworkManager, bonds and VLANs come up whole, and a failure before a forced restart is reported', async () => {
  const machine = await lab().addMachine({ name: 'keyfiles', nics: ['virtio', 'virtio'] });
  const [first, second] = machine.hardware.nics;
  const lacp = { members: ['fast0'], mode: '802.3ad', lacpRate: 'fast', hashPolicy: 'layer3+4' };
  const interfaces = [
    { name: 'eth1', mac: first.mac },
    { name: 'fast0', mac: second.mac },
    absentPort(machine),
    { name: 'bond0', bond: { members: ['eth1', 'spare'] }, address: `${machine.address}/24` },
    { name: 'bond1', bond: lacp, dhcp: false, mtu: 9000 },
    { name: 'storage', vlan: { id: 20, link: 'bond1' }, address: '198.51.100.7/24', mtu: 8000 },
    { name: 'backup', vlan: { id: 30, link: 'bond1' }, dhcp: false },
  ];
  const userData = { write_files: [{ path: '/proc/impossible', defer: true }], runcmd: ['reboot --force'] };
  await installAndStart(machine, interfaces, userData, await toNetworkManager());
  expect(await ended('keyfiles')).toMatchObject({
    state: 'failed',
    message: expect.stringMatching(/the module write.files.deferred failed/),
  });

  const command = 'ip -json -details address; nmcli device; ls /var/lib /etc/systemd/system';
  const facts = await lab().ssh(machine, command, 180);
  const links = Object.fromEntries(JSON.parse(lines(facts)[0]).map((link) => [link.ifname, link]));
  expect(links, facts).toMatchObject({
    eth1: { master: 'bond0' },
    fast0: { master: 'bond1', mtu: 9000 },
    bond1: {
      mtu: 9000,
      linkinfo: { info_data: { mode: '802.3ad', ad_lacp_rate: 'fast', xmit_hash_policy: 'layer3+4' } },
    },
    storage: {
      link: 'bond1',
      mtu: 8000,
      linkinfo: { info_data: { id: 20 } },
      addr_info: expect.arrayContaining([expect.objectContaining({ local: '198.51.100.7', prefixlen: 24 })]),
    },
    backup: { link: 'bond1', linkinfo: { info_data: { id: 30 } } },
  });
  expect(facts).not.toContain('ingot-report');
  await machine.powerOff();
});
