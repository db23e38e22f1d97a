import { DUID_PREFIX } from '../../../contract/schema/network.ts';
import { contains } from '../../../contract/schema/subnets.ts';
import { leaseSeconds } from '../../networks/index.ts';
import type { NetbootContext } from '../context.ts';
import type { Requester } from '../leasing.ts';
import type { Datagram } from '../listeners.ts';
import { bootOffer, firmwareOf, handleDhcpRequest, noteGrant } from '../offer.ts';
import { macOf, netbootClientOf } from './client.ts';
import {
  associationOf,
  associationOption,
  decode,
  encode,
  type Message,
  Option,
  type Options,
  option,
  SERVER_PORT,
  Status,
  statusOption,
  Type,
} from './packet.ts';
import { bootOptions, replyTo, serverIdOf, settingsOf } from './replies.ts';

const MAX_DUID_BYTES = 130;
const MAX_ADDRESSES = 4;
const TO_ANY_SERVER: number[] = [Type.solicit, Type.confirm, Type.rebind, Type.informationRequest];
const TO_ONE_SERVER: number[] = [Type.request, Type.renew, Type.release, Type.decline];

/** The addresses that the client says it has. */
const clientAddresses = (request: Message): string[] =>
  (associationOf(request)?.addresses ?? []).slice(0, MAX_ADDRESSES).map(({ address }) => address);

/** Unlike in DHCPv4, the server may grant another address than the requested one. The old one then gets lifetime 0. */
async function lease(context: NetbootContext, request: Message, requester: Requester): Promise<Options> {
  const { network, machine, server } = requester;
  const id = associationOf(request)?.id;
  const none = statusOption(Status.noAddresses, 'no address');
  if (id === undefined) return [none];
  const binds = request.type !== Type.solicit;
  const renews = request.type === Type.renew || request.type === Type.rebind;
  const [named] = clientAddresses(request);
  const { leasing } = context;
  // A refusal of the named address is not noted, because the client then gets another.
  const quiet = { ...requester, note: () => undefined };
  let grant = binds && named ? await leasing.acquire(quiet, 'bind', { address: named, renews }) : undefined;
  if (!grant) {
    grant = await leasing.acquire(requester, 'offer', binds ? {} : { address: named });
    if (grant && binds) grant = await leasing.acquire(requester, 'bind', { address: grant.address });
  }
  const ended = clientAddresses(request)
    .filter((address) => renews && address !== grant?.address)
    .map((address) => ({ address, seconds: 0 }));
  if (!grant) return [associationOption({ id, addresses: ended }, [none])];

  const { address, nameservers } = grant;
  const client = netbootClientOf(request);
  const boot = renews ? undefined : await bootOffer(context, requester, client, binds);
  if (binds && machine) context.learning.learn(machine, { address, firmware: firmwareOf(client) });
  // Renewals are not noted: they would soon push a machine's last boot out of its timeline.
  if (!renews) noteGrant(requester, address, binds, boot);
  return [
    associationOption({ id, addresses: [{ address, seconds: leaseSeconds(network.spec) }, ...ended] }),
    ...settingsOf(network.spec, nameservers),
    ...bootOptions(boot, server),
  ];
}

async function answer(context: NetbootContext, request: Message, requester: Requester): Promise<Options | undefined> {
  const { network, server, note } = requester;
  if (request.type === Type.release || request.type === Type.decline) {
    const verb = request.type === Type.release ? 'release' : 'decline';
    for (const address of clientAddresses(request)) await context.leasing.giveUp(requester, verb, address);
    return [statusOption(Status.success, 'done')];
  }
  if (request.type === Type.confirm) {
    const addresses = clientAddresses(request);
    if (addresses.length === 0) return undefined;
    const onLink = addresses.every((address) => contains(network.subnet, address));
    return [onLink ? statusOption(Status.success, 'on link') : statusOption(Status.notOnLink, 'not on link')];
  }
  if (request.type !== Type.informationRequest) return lease(context, request, requester);
  const client = netbootClientOf(request);
  const boot = await bootOffer(context, requester, client, true);
  if (boot?.file !== undefined) note(boot.outcome, `offered ${boot.description}`);
  else if (boot) note(boot.outcome, `offered nothing to boot: ${boot.reason}`);
  return [...settingsOf(network.spec), ...bootOptions(boot, server)];
}

/** Answers as the only DHCPv6 server of each managed IPv6 Network (RFC 8415 18.3). Never rejects. */
export async function receiveDhcp6(context: NetbootContext, datagram: Datagram): Promise<void> {
  const { networks, log } = context;
  const { from, address: server } = datagram;
  const request = decode(datagram.data);
  if (typeof request === 'string') return log.debug({ from: from.address, malformed: request }, 'ignored a packet');
  // Relays on this link pass other servers' replies to the same port.
  if (![...TO_ANY_SERVER, ...TO_ONE_SERVER].includes(request.type)) return;

  const mac = macOf(request, from.address.replace(/%.*/, ''));
  // A switch that relays has no address of its own, so the next relay's address counts (RFC 6221).
  const relay = request.hops.findLast(({ link }) => link !== '::')?.link;
  const network = relay ? networks.ofRelay(relay, datagram) : networks.attached(datagram);
  await handleDhcpRequest(context, datagram, { mac, network, relay, at: Date.now() }, async (machine, note) => {
    if (network?.spec.dhcp.mode !== 'managed')
      return note('no-network', `ignored: it asked ${server} from ${from.address}, on no managed Network`);
    const duid = option(request.options, Option.clientId);
    if (duid ? duid.length > MAX_DUID_BYTES : request.type !== Type.informationRequest)
      return note('malformed', 'ignored a DHCPv6 packet with no usable client identifier');
    const serverId = serverIdOf(network.id);
    const chosen = option(request.options, Option.serverId);
    if (chosen ? !chosen.equals(serverId) : TO_ONE_SERVER.includes(request.type))
      return note('other-server', 'it turned to another DHCPv6 server');

    const requester = { mac: mac ?? DUID_PREFIX + duid?.toString('hex'), network, machine, server, note };
    const options = await answer(context, request, requester);
    if (!options) return;
    const outermost = request.hops[0];
    const port = outermost && !option(outermost.options, Option.relayPort) ? SERVER_PORT : from.port;
    datagram.reply(encode(replyTo(request, serverId, options)), { host: from.address, port }, !network.spec.interface);
  });
}
