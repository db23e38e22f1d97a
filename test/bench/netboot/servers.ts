import { chmod, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { toAddress, toNumber } from '../../../src/contract/schema/subnets.ts';
import { PrivateCluster } from '../../../src/platform/db/private-cluster.ts';
import { Namespace } from '../../features/netboot/support/namespace.ts';
import { simulatedMac } from '../../features/netboot/support/packets.ts';
import { Site } from '../../features/netboot/support/site.ts';

export const KNOWN = 10_000;
export const POOL = 16_384;
export const lan = {
  cidr: '198.18.0.0/16',
  server: '198.18.0.1',
  relay: '198.18.0.2',
  pool: ['198.18.128.0', '198.18.191.255'],
};

const machines = Array.from({ length: KNOWN }, (_, index) => ({
  name: `node-${index}`,
  mac: simulatedMac(index),
  address: toAddress(toNumber('198.18.1.0') + BigInt(index)),
}));

/** What a contender is given: its own directory, and a cable to the clients' namespace. */
interface Bench {
  directory: string;
  connect(net: Namespace): Promise<void>;
  onEnd(undo: () => Promise<unknown>): void;
}

/** Starts a DHCP server that knows the machines and has the pool. Only Ingot gives something back. */
export type Contender = (bench: Bench) => Promise<Site | undefined>;

export const ingot: Contender = async ({ directory, connect, onEnd }) => {
  const cluster = await PrivateCluster.open(directory);
  onEnd(() => cluster.stop());
  const site = await Site.start({ databaseUrl: cluster.url });
  onEnd(() => site.close());
  await connect(site.net);
  await site.serve('lan', { cidr: lan.cidr, relays: [lan.relay], dhcp: { mode: 'managed', range: lan.pool.join() } });
  for (let at = 0; at < KNOWN; at += 1000) {
    await site.apply(
      ...machines.slice(at, at + 1000).flatMap(({ name, mac, address }) => [
        { kind: 'Hardware', metadata: { name }, spec: { interfaces: [{ mac, address: `${address}/16` }] } },
        { kind: 'Workflow', metadata: { name }, spec: { template: 'hello', hardware: name } },
      ]),
    );
  }
  return site;
};

async function peer({ directory, connect, onEnd }: Bench, command: string[], config: string) {
  const net = await Namespace.create();
  onEnd(() => net.close());
  await connect(net);
  await writeFile(join(directory, 'config'), config);
  const env = { KEA_PIDFILE_DIR: directory, KEA_LOCKFILE_DIR: directory };
  const server = net.start([...command, join(directory, 'config')], { env });
  await server.said(/IP range|DHCP4_STARTED/);
  return undefined;
}

/** With no ping before an offer and no log of each exchange, both of which would slow it. */
export const dnsmasq =
  (durable: boolean): Contender =>
  (bench) => {
    const config = [
      ...['port=0', 'no-ping', 'quiet-dhcp', 'dhcp-authoritative', 'dhcp-lease-max=65536', 'dhcp-boot=ipxe.efi'],
      durable ? `dhcp-leasefile=${bench.directory}/leases` : 'leasefile-ro',
      `dhcp-range=${lan.pool.join()},255.255.0.0,1h`,
      ...machines.map(({ mac, address }) => `dhcp-host=${mac},${address}`),
    ];
    return peer(bench, ['dnsmasq', '-d', '-C'], config.join('\n'));
  };

/** With its default lease file, which it appends to and does not flush to disk. */
export const kea: Contender = (bench) => {
  const log = (name: string, severity: string) => ({ name, severity, output_options: [{ output: 'stderr' }] });
  const Dhcp4 = {
    'interfaces-config': { interfaces: ['eth0'], 'dhcp-socket-type': 'udp' },
    'lease-database': { type: 'memfile', name: join(bench.directory, 'leases') },
    'host-reservation-identifiers': ['hw-address'],
    'boot-file-name': 'ipxe.efi',
    loggers: [log('kea-dhcp4', 'ERROR'), log('kea-dhcp4.dhcp4', 'INFO')],
    subnet4: [
      {
        ...{ id: 1, subnet: lan.cidr, pools: [{ pool: lan.pool.join(' - ') }] },
        reservations: machines.map(({ mac, address }) => ({ 'hw-address': mac, 'ip-address': address })),
      },
    ],
  };
  return peer(bench, ['kea-dhcp4', '-c'], JSON.stringify({ Dhcp4 }));
};

/** Runs `work` from the clients' namespace against a new server. */
export async function against<T>(contender: Contender, work: (clients: Namespace, site?: Site) => Promise<T>) {
  // /tmp may be held in RAM, where a flush costs nothing.
  const directory = await mkdtemp('/var/tmp/ingot-bench-');
  await chmod(directory, 0o755);
  const clients = await Namespace.create();
  const undos = [() => rm(directory, { recursive: true }), () => clients.close()];
  const connect = async (net: Namespace) => {
    await net.ip(
      `link add eth0 up type veth peer name eth0 netns ${clients.pid}`,
      `address add ${lan.server}/16 dev eth0`,
    );
    await clients.ip('link set eth0 up', `address add ${lan.relay}/16 dev eth0`);
  };
  try {
    return await work(clients, await contender({ directory, connect, onEnd: (undo) => undos.push(undo) }));
  } finally {
    for (const undo of undos.reverse()) await undo();
  }
}
