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
import { assignIfAsked, type HostAddress, place, portsOf } from './placement.ts';
import { hostLinks, type Link } from './sockets/host.ts';
import { BROADCAST, openUdp } from './sockets/udp.ts';

export interface Datagram extends Arrival {
  data: Buffer;
  from: RemoteInfo;
  port: number;
  /** From the address and port that were asked. A `routed` reply may leave by another interface. */
  reply(data: Buffer, to: Endpoint, routed: boolean): void;
}

const keyOf = (address: string, port: number, link?: Link): string => `${address} ${port} ${link?.index ?? 'any'}`;

/** By port, where clients that have no address yet send to. */
const EVERYONE: Record<number, string> = { [SERVER_PORT]: BROADCAST, [DHCP6_PORT]: ALL_SERVERS };

/** Keeps open the UDP sockets that the Networks need on this host, and no others. */
export class Listeners {
  private readonly sockets = new Map<string, Socket>();
  /** The address that a broadcast or multicast stands for, by interface and port. */
  private readonly attachedAt = new Map<string, string>();
  private wanted = new Set<string>();

  constructor(
    private readonly context: Pick<NetbootContext, 'networks' | 'addresses' | 'log'>,
    private readonly receive: (datagram: Datagram) => void,
  ) {}

  /** Must not run twice at once. */
  async reconcile(): Promise<Report[]> {
    // Attached networks go first: their sockets insist on a port to themselves, and a routed one's can join them.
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
    for (const key of this.sockets.keys()) if (!kept.has(key)) this.drop(key);
    return reports;
  }

  close(): void {
    for (const key of this.sockets.keys()) this.drop(key);
  }

  private async serve(spec: NetworkSpec, links: Link[]): Promise<string> {
    const { address, link, others } = await place(spec, links);
    for (const [name, { host }] of Object.entries(this.context.addresses)) {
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
        if (!this.sockets.has(keyOf(address, port, link))) this.drop(keyOf(address, port));
        await this.open(address, port, link);
        const everyone = EVERYONE[port];
        if (everyone) await this.open(everyone, port, link);
        continue;
      }
      await this.openRouted({ address, link }, port);
      // Another program may serve one of these, as libvirt does its bridge.
      for (const other of others) await this.openRouted(other, port).catch(() => undefined);
    }
    return address;
  }

  /** A relay's packets may come in by any interface. The trial bind keeps us from taking another program's. */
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
      const asked = (address === EVERYONE[port] && this.attachedAt.get(`${device} ${port}`)) || address;
      const reply = (bytes: Buffer, to: Endpoint, routed: boolean): void => {
        const sender = (routed && this.sockets.get(keyOf(asked, port))) || this.sockets.get(keyOf(asked, port, link));
        if (to.port > 0) sender?.send(bytes, to.port, to.host, failed);
      };
      this.receive({ data, from, address: asked, device, port, reply });
    });
  }

  private drop(key: string): void {
    this.sockets.get(key)?.close();
    this.sockets.delete(key);
  }
}
