import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Lab } from '../../../src/apps/lab/lab.ts';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { subnet } from '../../../src/apps/lab/network.ts';
import { until } from '../../../src/apps/lab/until.ts';
import { requirePackages } from '../../../worker-agent/os/command.ts';

/** For QEMU. LACP needs a link's speed, and a switch in user space needs whole frames with their checksums. */
export const PLAIN_PORTS = ['speed=10000', 'duplex=full', 'csum=off', 'host_tso4=off', 'host_tso6=off'].flatMap(
  (property) => ['-global', `virtio-net-pci.${property}`],
);

/**
 * Replugs the machine into an LACP group of Open vSwitch, which needs nothing of the host's kernel. The lab's network is
 * untagged on it, and the host has `address` in `vlan`. The result gives the switch's view of the group.
 */
export async function plugIntoLacpSwitch({ network, directory }: Lab, machine: Machine, vlan: number, address: string) {
  await requirePackages('lab-extended');
  const env = { OVS_RUNDIR: directory, OVS_DBDIR: directory, OVS_LOGDIR: directory, OVS_SYSCONFDIR: directory };
  const ovs = (command: string) => {
    const [program, ...args] = command.split(' ');
    return network.run(program, args, { env });
  };
  const socket = join(directory, 'db.sock');
  await ovs('ovsdb-tool create');
  network.spawn('ovsdb-server', [`--remote=punix:${socket}`], { env, stdio: 'ignore' });
  await until("the switch's database", 60, () => existsSync(socket) || undefined);
  await ovs('ovs-vsctl --no-wait init');
  network.spawn('ovs-vswitchd', ['--pidfile', '--disable-system'], { env, stdio: 'ignore' });

  const taps = machine.hardware.nics.map(({ tap }) => tap);
  await network.ip(...taps.map((tap) => `link set ${tap} nomaster`));
  const fallback = `other_config:lacp-fallback-ab=true other_config:bond-primary=${taps[0]}`;
  for (const command of [
    'add-br switch -- set bridge switch datapath_type=netdev',
    `add-bond switch group ${taps.join(' ')} lacp=active bond_mode=balance-tcp ${fallback} tag=1 vlan_mode=native-untagged`,
    'add-port switch untagged tag=1 -- set interface untagged type=internal',
    `add-port switch tagged tag=${vlan} -- set interface tagged type=internal`,
  ])
    await ovs(`ovs-vsctl --timeout=60 ${command}`);
  await network.ip(
    `link set untagged master ${subnet.bridge} up`,
    `address add ${address} dev tagged`,
    'link set tagged up',
  );
  return () => ovs('ovs-appctl bond/show group');
}
