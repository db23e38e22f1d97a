import { contains } from '../../../contract/schema/subnets.ts';
import type { NetbootContext } from '../context.ts';
import type { Leasing } from '../leasing.ts';
import { bootOffer, firmwareOf, noteGrant } from '../offer.ts';
import type { Exchange } from './exchange.ts';
import { addressOption, NO_ADDRESS, Option, Type, typeOf } from './packet.ts';
import { pxeClientOf } from './pxe.ts';
import { leaseOptions, subnetSettings } from './replies.ts';

/** Answers as the subnet's one DHCP server (RFC 2131 4.3). */
export class ManagedDhcp {
  constructor(
    private readonly context: NetbootContext,
    private readonly leasing: Leasing,
  ) {}

  async answer(exchange: Exchange): Promise<void> {
    const { request, server, network } = exchange;
    const type = typeOf(request);
    const chosen = addressOption(request, Option.serverId);
    if (chosen && chosen !== server && type !== Type.discover) {
      if (this.context.networks.copies.has(chosen)) return;
      return exchange.note('other-server', `it turned to another DHCP server, ${chosen}`);
    }
    const requested = addressOption(request, Option.requestedAddress);
    switch (type) {
      case Type.discover:
        return this.lease(exchange, 'offer');
      case Type.request:
        return this.lease(exchange, 'bind', requested ?? request.ciaddr);
      case Type.release:
        return this.leasing.giveUp(exchange, 'release', request.ciaddr);
      case Type.decline:
        return this.leasing.giveUp(exchange, 'decline', requested ?? NO_ADDRESS);
      case Type.inform:
        if (contains(network.subnet, request.ciaddr))
          return exchange.reply({ type: Type.ack, settings: subnetSettings(network.spec) });
        return exchange.note(
          'no-network',
          `it asked for settings from ${request.ciaddr}, outside ${network.spec.cidr}`,
        );
      default:
        return exchange.note('malformed', 'ignored a packet that is no DHCP request');
    }
  }

  private async lease(exchange: Exchange, verb: 'offer' | 'bind', wanted?: string): Promise<void> {
    const { request, network, machine } = exchange;
    const bound = verb === 'bind';
    const grant = await this.leasing.take(exchange, verb, wanted);
    if (!grant) return bound ? exchange.reply({ type: Type.nak }) : undefined;

    const { address, nameservers } = grant;
    // DHCP hands out the Network's netmask, and not every client takes a router outside it.
    const gateway = grant.gateway && contains(network.subnet, grant.gateway) ? grant.gateway : undefined;
    const client = pxeClientOf(request);
    const boot = client ? await bootOffer(this.context, exchange, client, bound) : undefined;
    const hostname = machine && (machine.spec.hostname ?? machine.name);
    exchange.reply({
      type: bound ? Type.ack : Type.offer,
      address,
      boot,
      options: leaseOptions(network.spec),
      settings: subnetSettings(network.spec, { hostname, gateway, nameservers }),
    });
    if (bound && machine) this.context.learning.saw(machine, { address, firmware: firmwareOf(client) });
    // Renewals would soon push a machine's last boot out of its timeline.
    if (boot || request.ciaddr === NO_ADDRESS) noteGrant(exchange, address, bound, boot);
  }
}
