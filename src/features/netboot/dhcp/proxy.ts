import type { Endpoint } from '../../../contract/schema/addresses.ts';
import { contains } from '../../../contract/schema/subnets.ts';
import type { NetbootContext } from '../context.ts';
import { bootOffer, firmwareOf } from '../offer.ts';
import { addressOption, NO_ADDRESS, Option, Type, typeOf } from './packet.ts';
import { pxeClientOf } from './pxe.ts';
import { type Exchange, proxyOptions } from './replies.ts';

/**
 * Answers as a ProxyDHCP server (PXE 2.1, 2.2.3): boot information and never an address.
 * `direct` is the sender of a request to port 4011.
 */
export async function answerAsProxy(context: NetbootContext, exchange: Exchange, direct?: Endpoint): Promise<void> {
  const { request, machine, network, server } = exchange;
  const type = typeOf(request);
  const chosen = addressOption(request, Option.serverId);
  const isRequest = type === Type.request || type === Type.inform;

  if (type === Type.request && !direct && chosen !== server) {
    const address = addressOption(request, Option.requestedAddress) ?? request.ciaddr;
    // The address is certain only if the request accepts an offer or renews a lease. Any other may still be refused.
    if (machine && (chosen || request.ciaddr === address) && contains(network.subnet, address))
      context.learning.learn(machine, { address, firmware: firmwareOf(pxeClientOf(request)) });
    if (request.ciaddr === NO_ADDRESS)
      exchange.note('site-lease', `it asked the site's DHCP server${chosen ? ` ${chosen}` : ''} for ${address}`);
    return;
  }
  const forUs = direct ? isRequest : type === Type.discover || (isRequest && chosen === server);
  const client = forUs && pxeClientOf(request);
  const boot = client && (await bootOffer(context, exchange, client, isRequest));
  if (!boot) return exchange.note('not-netbooting', "left to the site's DHCP server: it did not ask to netboot");
  if (boot.file === undefined) return exchange.note(boot.outcome, `offered nothing to boot: ${boot.reason}`);
  const options = proxyOptions(boot.client.firmware);
  exchange.reply({ type: isRequest ? Type.ack : Type.offer, boot, options }, direct);
  exchange.note(boot.outcome, `${isRequest ? 'confirmed' : 'offered'} ${boot.description}, as a proxy`);
}
