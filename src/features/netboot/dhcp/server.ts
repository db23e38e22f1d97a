import { messageOf } from '../../../contract/schema/errors.ts';
import { Overloaded } from '../batch.ts';
import type { NetbootContext } from '../context.ts';
import type { Leasing } from '../leasing.ts';
import type { Datagram } from '../listeners.ts';
import type { BootMachine } from '../machines.ts';
import type { KnownNetwork } from '../network-directory.ts';
import type { Outcome } from '../timeline.ts';
import type { Exchange } from './exchange.ts';
import { ManagedDhcp } from './managed.ts';
import { CLIENT_PORT, decode, encode, NO_ADDRESS, type Packet, PXE_PORT } from './packet.ts';
import { answerAsProxy } from './proxy.ts';
import { destinationOf, replyTo } from './replies.ts';

/** A repeat differs from its request only in `secs`, which is bytes 8 and 9. */
function keyOf({ data, from, address, device, port }: Datagram): string {
  const bytes = data.toString('latin1', 0, 8) + data.toString('latin1', 10, 1500);
  return `${from.address} ${from.port} ${address} ${device} ${port} ${bytes}`;
}

/** Finds each request's Network and machine, and hands it to the Network's mode. */
export class DhcpServer {
  private readonly managed: ManagedDhcp;
  /** One answer serves a request and its repeats. Under load, answering each would bring on yet more of them. */
  private readonly underWay = new Set<string>();
  private lastArrival = 0;

  constructor(
    private readonly context: NetbootContext,
    leasing: Leasing,
  ) {
    this.managed = new ManagedDhcp(context, leasing);
  }

  /** Never rejects. */
  async receive(datagram: Datagram): Promise<void> {
    const { timeline, log } = this.context;
    const request = decode(datagram.data);
    const { mac } = request;
    if (!mac) return log.debug({ from: datagram.from.address, ...request }, 'ignored a packet');
    // Relays on this link pass other servers' replies to port 67.
    if ('reply' in request && request.reply) return;

    const relay = 'giaddr' in request && request.giaddr !== NO_ADDRESS ? request.giaddr : undefined;
    const network =
      'malformed' in request ? this.context.networks.attached(datagram) : this.networkOf(request, datagram);
    const key = keyOf(datagram);
    if (this.underWay.has(key)) return;
    this.underWay.add(key);
    const at = this.arrival();
    let machine: BootMachine | undefined;
    const note = (outcome: Outcome, message: string): void =>
      timeline.note({
        mac,
        known: machine !== undefined,
        stage: 'dhcp',
        outcome,
        message,
        network: network?.name,
        relay,
        at,
      });
    try {
      machine = await this.context.findMachine(mac);
      if ('malformed' in request) return note('malformed', `ignored a packet: ${request.malformed}`);
      if (!network && relay)
        return note('unknown-relay', `ignored: no Network at ${datagram.address} lists the relay ${relay}`);
      if (!network)
        return note('no-network', `ignored: it asked ${datagram.address} from ${datagram.from.address}, on no Network`);

      const routed = !network.spec.interface;
      const reply: Exchange['reply'] = (content, to) => {
        const packet = replyTo(request, { ...content, server: datagram.address });
        // No broadcast reaches a routed client that renews without its relay.
        const renewing = routed && !relay ? { host: request.ciaddr, port: CLIENT_PORT } : undefined;
        datagram.reply(encode(packet), to ?? renewing ?? destinationOf(packet), routed);
      };
      await this.dispatch({ request, mac, network, machine, server: datagram.address, reply, note }, datagram);
    } catch (error) {
      note('not-answered', `not answered: ${messageOf(error)}`);
      if (!(error instanceof Overloaded)) log.debug({ mac, error: messageOf(error) }, 'cannot answer a DHCP request');
    } finally {
      this.underWay.delete(key);
    }
  }

  /** Keeps the timeline in the packets' order, though an offer waits for the database and what follows may not. */
  private arrival(): number {
    const now = Date.now();
    this.lastArrival = now === Math.floor(this.lastArrival) ? this.lastArrival + 0.002 : now;
    return this.lastArrival;
  }

  private networkOf({ giaddr, ciaddr }: Packet, datagram: Datagram): KnownNetwork | undefined {
    const { networks } = this.context;
    const sender = datagram.from.address;
    if (datagram.port === PXE_PORT) return networks.holding(sender, datagram);
    if (giaddr !== NO_ADDRESS) return networks.behind(giaddr, datagram);
    return (sender === ciaddr && networks.holding(sender, datagram)) || networks.attached(datagram);
  }

  private async dispatch(exchange: Exchange, { port, from }: Datagram): Promise<void> {
    const { name, spec } = exchange.network;
    const direct = port === PXE_PORT ? { host: from.address, port: from.port } : undefined;
    if (spec.dhcp.mode === 'proxy') return answerAsProxy(this.context, exchange, direct);
    if (spec.dhcp.mode === 'managed' && !direct) return this.managed.answer(exchange);
    exchange.note('no-network', `ignored on port ${port}: the network ${name} is in ${spec.dhcp.mode} mode`);
  }
}
