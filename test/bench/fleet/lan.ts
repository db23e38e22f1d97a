import { readFileSync } from 'node:fs';
import { Namespace } from '../../features/netboot/support/namespace.ts';
import { macFor } from '../../support/records.ts';

export const SERVER_ADDRESS = '192.0.2.1';
export const MAX_MACHINES = 240;

/** Large segments spare the cores. Larger ones still would hold a slow link for too long. */
const SEGMENT_BYTES = 16_384;
/** About what a switch has for one port. */
const QUEUE_BYTES = 256 * 1024;

/** Only data fills a packet: acknowledgements, handshakes and requests do not. */
const TALLY = `table ip tally {
  counter fromServer {}
  counter dataToPeers {}
  chain input { type filter hook input priority 0; ip saddr ${SERVER_ADDRESS} counter name fromServer; }
  chain output {
    type filter hook output priority 0
    oifname eth0 ip daddr != ${SERVER_ADDRESS} meta length >= 1500 counter name dataToPeers
  }
}
`;

/** A network namespace with one cable to the switch. */
export class Host {
  constructor(
    readonly net: Namespace,
    readonly address: string,
    readonly mac: string,
    private readonly hub: Namespace,
    private readonly port: string,
  ) {}

  /** Sets the link's rate in both directions. Each end has one queue that drops what does not fit. */
  async shape(mbit: number) {
    // The burst makes up for a timer that is 5 ms late.
    const burst = Math.max(2 * SEGMENT_BYTES, Math.round((mbit * 1e6 * 0.005) / 8));
    const queue = `root tbf rate ${mbit}mbit burst ${burst} limit ${QUEUE_BYTES + burst}`.split(' ');
    await this.net.run(['tc', 'qdisc', 'replace', 'dev', 'eth0', ...queue]);
    await this.hub.run(['tc', 'qdisc', 'replace', 'dev', this.port, ...queue]);
  }

  /** Bytes that have passed its link. */
  counters() {
    const line = /eth0:(.*)/.exec(readFileSync(`/proc/${this.net.pid}/net/dev`, 'utf8'))[1];
    const fields = line.trim().split(/\s+/).map(Number);
    return { received: fields[0], sent: fields[8] };
  }

  async startTally() {
    await this.net.run(['nft', '-f', '-'], TALLY);
  }

  /** Bytes since `startTally`. */
  async tally(name: 'fromServer' | 'dataToPeers') {
    return Number(/bytes (\d+)/.exec(await this.net.run(['nft', 'list', 'counter', 'ip', 'tally', name]))[1]);
  }

  unplug() {
    return this.hub.ip(`link set ${this.port} down`);
  }

  /** What it sends to other isolated hosts vanishes. It is told their MACs, or ARP would soon report them absent. */
  async isolate(others: Host[]) {
    await this.hub.ip(`link set ${this.port} type bridge_slave isolated on`);
    await this.net.ip(...others.map(({ address, mac }) => `neighbour replace ${address} lladdr ${mac} dev eth0`));
  }

  async close() {
    await this.hub.ip(`link delete ${this.port}`);
    await this.net.close();
  }
}

/** One switch with no way out, and the server's host on it. */
export class Lan {
  server!: Host;
  private cables = 0;

  private constructor(private readonly hub: Namespace) {}

  static async create() {
    const lan = new Lan(await Namespace.create());
    await lan.hub.ip('link add name switch up type bridge');
    lan.server = await lan.plug(SERVER_ADDRESS);
    return lan;
  }

  private async plug(address: string) {
    const number = ++this.cables;
    const [port, mac, net] = [`port${number}`, macFor(number), await Namespace.create()];
    await this.hub.ip(`link add ${port} master switch up type veth peer name eth0 address ${mac} netns ${net.pid}`);
    await net.ip(`link set eth0 gso_max_size ${SEGMENT_BYTES} up`, `address add ${address}/24 dev eth0`);
    // The host's own choice would make figures differ between hosts. Every kernel offers Reno to a namespace.
    await net.run(['sysctl', 'net.ipv4.tcp_congestion_control=reno', 'net.ipv4.tcp_no_metrics_save=1']);
    return new Host(net, address, mac, this.hub, port);
  }

  /** Lends new hosts, with every link at one rate. */
  async withHosts<T>(count: number, mbit: number, use: (hosts: Host[]) => Promise<T>) {
    await this.server.net.ip('neighbour flush dev eth0');
    const hosts = await Promise.all(Array.from({ length: count }, (_, index) => this.plug(`192.0.2.${10 + index}`)));
    try {
      await Promise.all([this.server, ...hosts].map((host) => host.shape(mbit)));
      return await use(hosts);
    } finally {
      await Promise.all(hosts.map((host) => host.close()));
    }
  }

  async close() {
    await Promise.all([this.server.net.close(), this.hub.close()]);
  }
}
