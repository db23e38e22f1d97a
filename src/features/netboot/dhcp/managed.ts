import { contains } from '../../../contract/schema/subnets.ts';
import type { NetbootContext } from '../context.ts';
import type { Wish } from '../leasing.ts';
import { bootOffer, firmwareOf, noteGrant } from '../offer.ts';
import { addressOption, NO_ADDRESS, Option, serverIdOverride, Type, typeOf } from './packet.ts';
import { pxeClientOf } from './pxe.ts';
import { type Exchange, leaseOptions, subnetSettings } from './replies.ts';

async function lease(context: NetbootContext, exchange: Exchange, verb: 'offer' | 'bind', wish: Wish): Promise<void> {
  const { request, network, machine, reply } = exchange;
  const bound = verb === 'bind';
  const grant = await context.leasing.acquire(exchange, verb, wish);
  if (!grant) return bound ? reply({ type: Type.nak }) : undefined;

  const { address, nameservers } = grant;
  // DHCP hands out the Network's netmask, and not every client accepts a router outside it.
  const gateway = grant.gateway && contains(network.subnet, grant.gateway) ? grant.gateway : undefined;
  const client = pxeClientOf(request);
  const boot = await bootOffer(context, exchange, client, bound);
  const hostname = machine && (machine.spec.hostname ?? machine.name);
  const settings = subnetSettings(network.spec, { hostname, gateway, nameservers });
  reply({ type: bound ? Type.ack : Type.offer, address, boot, options: leaseOptions(network.spec), settings });
  if (bound && machine) context.learning.learn(machine, { address, firmware: firmwareOf(client) });
  // Renewals are not noted: they would soon push a machine's last boot out of its timeline.
  if (client || request.ciaddr === NO_ADDRESS) noteGrant(exchange, address, bound, boot);
}

/** Answers as the subnet's only DHCP server (RFC 2131 4.3). */
export async function answerAsServer(context: NetbootContext, exchange: Exchange): Promise<void> {
  const { request, server, network, reply, note } = exchange;
  const type = typeOf(request);
  const chosen = addressOption(request, Option.serverId);
  if (chosen && chosen !== server && chosen !== serverIdOverride(request) && type !== Type.discover) {
    if (context.networks.replicaAddresses.has(chosen)) return;
    return note('other-server', `it turned to another DHCP server, ${chosen}`);
  }
  const requested = addressOption(request, Option.requestedAddress);
  switch (type) {
    case Type.discover:
      return lease(context, exchange, 'offer', { address: requested });
    case Type.request: {
      const address = requested ?? request.ciaddr;
      return lease(context, exchange, 'bind', { address, renews: address === request.ciaddr });
    }
    case Type.release:
      return context.leasing.giveUp(exchange, 'release', request.ciaddr);
    case Type.decline:
      return context.leasing.giveUp(exchange, 'decline', requested ?? NO_ADDRESS);
    case Type.inform:
      return contains(network.subnet, request.ciaddr)
        ? reply({ type: Type.ack, settings: subnetSettings(network.spec) })
        : note('no-network', `it asked for settings from ${request.ciaddr}, outside ${network.spec.cidr}`);
    default:
      return note('malformed', 'ignored a packet that is no DHCP request');
  }
}
