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
  const client = pxeClientOf(request);
  const boot = forUs ? await bootOffer(context, exchange, client, isRequest) : undefined;
  // Only firmware knows what a proxy is. Any other client could take the offer for a lease of no address.
  if (!client && boot?.file !== undefined && !machine?.spec.netboot?.bootFilesStartAgent)
    return exchange.note('own-file-not-named', "left to the site's DHCP server: only PXE firmware listens to a proxy");
  if (!boot || !client)
    return exchange.note('not-netbooting', "left to the site's DHCP server: it did not ask to netboot");
  if (boot.file === undefined) return exchange.note(boot.outcome, `offered nothing to boot: ${boot.reason}`);
  const options = proxyOptions(boot.client?.firmware ?? 'uefi');
  // UEFI firmware sends its request for port 4011 to the offer's next server, so only the answer may name another.
  const { firmware = 'uefi', protocol = 'tftp', isUBoot } = boot.client ?? {};
  const asksAgain = boot.own && !isRequest && firmware === 'uefi' && protocol === 'tftp' && !isUBoot;
  const content = asksAgain ? { nextServer: server } : { boot };
  exchange.reply({ type: isRequest ? Type.ack : Type.offer, options, ...content }, direct);
  exchange.note(boot.outcome, `${isRequest ? 'confirmed' : 'offered'} ${boot.description}, as a proxy`);
}
