import type { NetbootContext } from '../context.ts';
import type { Datagram } from '../listeners.ts';
import type { KnownNetwork } from '../network-directory.ts';
import { handleDhcpRequest } from '../offer.ts';
import { answerAsServer } from './managed.ts';
import {
  CLIENT_PORT,
  decode,
  encode,
  NO_ADDRESS,
  type Packet,
  PXE_PORT,
  selectedLink,
  serverIdOverride,
} from './packet.ts';
import { answerAsProxy } from './proxy.ts';
import { destinationOf, type Exchange, replyTo } from './replies.ts';

/** A retransmission differs from its request only in `secs`, which is bytes 8 and 9. */
function keyOf({ data, from, address, device, port }: Datagram): string {
  const bytes = data.toString('latin1', 0, 8) + data.toString('latin1', 10, 1500);
  return `${from.address} ${from.port} ${address} ${device} ${port} ${bytes}`;
}

/** Finds each request's Network and machine, and hands it to the Network's mode. */
export class DhcpServer {
  /** One answer serves a request and its retransmissions. Under load, answering each would cause even more of them. */
  private readonly inProgress = new Set<string>();
  private lastArrival = 0;

  constructor(private readonly context: NetbootContext) {}

  /** Never rejects. */
  async receive(datagram: Datagram): Promise<void> {
    const { networks, log } = this.context;
    const request = decode(datagram.data);
    const { mac } = request;
    if (!mac) return log.debug({ from: datagram.from.address, ...request }, 'ignored a packet');
    // Relays on this link pass other servers' replies to port 67.
    if ('reply' in request && request.reply) return;

    const server = datagram.address;
    const relay = 'giaddr' in request && request.giaddr !== NO_ADDRESS ? request.giaddr : undefined;
    const network = 'malformed' in request ? networks.attached(datagram) : this.networkOf(request, datagram);
    const key = keyOf(datagram);
    if (this.inProgress.has(key)) return;
    this.inProgress.add(key);
    const link = 'malformed' in request ? undefined : selectedLink(request);
    const source = { mac, network, relay, link, at: this.arrivalTime() };
    await handleDhcpRequest(this.context, datagram, source, async (machine, note) => {
      if ('malformed' in request) return note('malformed', `ignored a packet: ${request.malformed}`);
      if (!network)
        return note('no-network', `ignored: it asked ${server} from ${datagram.from.address}, on no Network`);
      const routed = !network.spec.interface;
      // A proxy keeps its own address, because iPXE sends its request for port 4011 there.
      const serverId = network.spec.dhcp.mode === 'managed' ? serverIdOverride(request) : undefined;
      const reply: Exchange['reply'] = (content, to) => {
        const packet = replyTo(request, { ...content, server, serverId });
        // No broadcast reaches a routed client that renews without its relay.
        const renewing = routed && !relay ? { host: request.ciaddr, port: CLIENT_PORT } : undefined;
        datagram.reply(encode(packet), to ?? renewing ?? destinationOf(packet), routed);
      };
      await this.dispatch({ request, mac, network, machine, server, reply, note }, datagram);
    });
    this.inProgress.delete(key);
  }

  /** Rises with each packet. The timeline thus keeps the packets' order, even when a later one is answered first. */
  private arrivalTime(): number {
    const now = Date.now();
    this.lastArrival = now === Math.floor(this.lastArrival) ? this.lastArrival + 0.002 : now;
    return this.lastArrival;
  }

  private networkOf(request: Packet, datagram: Datagram): KnownNetwork | undefined {
    const { giaddr, ciaddr } = request;
    const { networks } = this.context;
    const sender = datagram.from.address;
    if (datagram.port === PXE_PORT) return networks.containing(sender, datagram);
    if (giaddr !== NO_ADDRESS) return networks.ofRelay(giaddr, datagram, selectedLink(request));
    return (sender === ciaddr && networks.containing(sender, datagram)) || networks.attached(datagram);
  }

  private async dispatch(exchange: Exchange, { port, from }: Datagram): Promise<void> {
    const { name, spec } = exchange.network;
    const direct = port === PXE_PORT ? { host: from.address, port: from.port } : undefined;
    if (spec.dhcp.mode === 'proxy') return answerAsProxy(this.context, exchange, direct);
    if (spec.dhcp.mode === 'managed' && !direct) return answerAsServer(this.context, exchange);
    exchange.note('no-network', `ignored on port ${port}: the network ${name} is in ${spec.dhcp.mode} mode`);
  }
}
