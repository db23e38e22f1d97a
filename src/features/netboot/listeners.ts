import type { RemoteInfo, Socket } from 'node:dgram';
import { isIP } from 'node:net';
import { type Endpoint, isIpv6, isLoopback } from '../../contract/schema/addresses.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import type { NetworkSpec } from '../../contract/schema/network.ts';
import type { Report } from '../networks/index.ts';
import type { NetbootContext } from './context.ts';
import { SERVER_PORT } from './dhcp/packet.ts';
import { ALL_SERVERS, SERVER_PORT as DHCP6_PORT } from './dhcp6/packet.ts';
import type { Arrival } from './network-directory.ts';
import { assignIfAsked, type HostAddress, placeNetwork, portsOf } from './placement.ts';
import { hostLinks, type Link } from './sockets/host.ts';
import { BROADCAST, openUdp } from './sockets/udp.ts';

export interface Datagram extends Arrival {
  data: Buffer;
  from: RemoteInfo;
  port: number;
  /** Sends from the address and port at which the datagram arrived. A `routed` reply may leave by another interface. */
  reply(data: Buffer, to: Endpoint, routed: boolean): void;
}

const keyOf = (address: string, port: number, link?: Link): string => `${address} ${port} ${link?.index ?? 'any'}`;

/** By port: the broadcast or multicast address to which clients send while they have no address. */
const GROUP_ADDRESSES: Record<number, string> = { [SERVER_PORT]: BROADCAST, [DHCP6_PORT]: ALL_SERVERS };

/** Keeps open the UDP sockets that the Networks need on this host, and no others. */
export class Listeners {
  private readonly sockets = new Map<string, Socket>();
  /** By interface and port: the server's own address, which answers a broadcast or multicast that arrives there. */
  private readonly attachedAt = new Map<string, string>();
  private wanted = new Set<string>();

  constructor(
    private readonly context: Pick<NetbootContext, 'networks' | 'addresses' | 'log'>,
    private readonly receive: (datagram: Datagram) => void,
  ) {}

  /** Must not run twice at once. */
  async reconcile(): Promise<Report[]> {
    // Attached Networks go first: their sockets need a port that is still free, while a routed Network's can share it.
    const networks = this.context.networks.all.toSorted(
      (a, b) => Number(!a.spec.interface) - Number(!b.spec.interface),
    );
    const reports: Report[] = [];
    const kept = new Set<string>();
    let links: Link[] | undefined;
    for (const { id: networkId, spec } of networks) {
      this.wanted = new Set();
      try {
        links ??= await hostLinks();
        if (await assignIfAsked(spec, links)) links = await hostLinks();
        reports.push({ networkId, address: await this.serve(spec, links) });
        for (const key of this.wanted) kept.add(key);
      } catch (error) {
        reports.push({ networkId, problem: messageOf(error) });
      }
    }
    for (const key of this.sockets.keys()) if (!kept.has(key)) this.closeSocket(key);
    return reports;
  }

  close(): void {
    for (const key of this.sockets.keys()) this.closeSocket(key);
  }

  private async serve(spec: NetworkSpec, links: Link[]): Promise<string> {
    const { address, link, others } = await placeNetwork(spec, links);
    for (const name of ['agent', 'boot'] as const) {
      const { host } = this.context.addresses[name];
      if (isLoopback(host) && !isLoopback(address))
        throw new Error(
          `the server's --${name}-addr is on ${host}, which no machine can reach; use [::] or ${address}`,
        );
      if (host !== '::' && isIP(host) && isIpv6(host) !== isIpv6(address))
        throw new Error(`the server's --${name}-addr is on ${host}, which is of the other address family; use [::]`);
    }
    for (const port of portsOf(spec)) {
      if (spec.interface) {
        this.attachedAt.set(`${link.name} ${port}`, address);
        if (!this.sockets.has(keyOf(address, port, link))) this.closeSocket(keyOf(address, port));
        await this.open(address, port, link);
        const group = GROUP_ADDRESSES[port];
        if (group) await this.open(group, port, link);
        continue;
      }
      await this.openRouted({ address, link }, port);
      // Another program may serve one of these, as libvirt does its bridge.
      for (const other of others) await this.openRouted(other, port).catch(() => undefined);
    }
    return address;
  }

  /** A relay's packets may arrive on any interface. The trial bind fails if another program already has the port. */
  private async openRouted({ address, link }: HostAddress, port: number): Promise<void> {
    if (![keyOf(address, port), keyOf(address, port, link)].some((key) => this.sockets.has(key)))
      (await openUdp({ address, port, device: link.name })).close();
    await this.open(address, port);
  }

  private async open(address: string, port: number, link?: Link): Promise<void> {
    const key = keyOf(address, port, link);
    this.wanted.add(key);
    if (this.sockets.has(key)) return;
    const device = link?.name;
    const socket = await openUdp({ address, port, device, shared: !link });
    this.sockets.set(key, socket);
    if (address === ALL_SERVERS) socket.addMembership(address, `::%${device}`);
    const failed = (error: Error | null): void => {
      if (error) this.context.log.debug({ address, port, error: error.message }, 'a UDP socket failed');
    };
    socket.on('error', failed).on('message', (data, from) => {
      const server = (address === GROUP_ADDRESSES[port] && this.attachedAt.get(`${device} ${port}`)) || address;
      const reply = (bytes: Buffer, to: Endpoint, routed: boolean): void => {
        const sender = (routed && this.sockets.get(keyOf(server, port))) || this.sockets.get(keyOf(server, port, link));
        if (to.port > 0) sender?.send(bytes, to.port, to.host, failed);
      };
      this.receive({ data, from, address: server, device, port, reply });
    });
  }

  private closeSocket(key: string): void {
    this.sockets.get(key)?.close();
    this.sockets.delete(key);
  }
}
