import { messageOf } from '../../../contract/schema/errors.ts';
import { DUID_PREFIX } from '../../../contract/schema/network.ts';
import { contains } from '../../../contract/schema/subnets.ts';
import { leaseSeconds } from '../../networks/index.ts';
import { Overloaded } from '../batch.ts';
import { bootUrlAt, type NetbootContext } from '../context.ts';
import type { Leasing } from '../leasing.ts';
import type { Datagram } from '../listeners.ts';
import type { BootMachine } from '../machines.ts';
import { type Asker, type BootOffer, bootOffer, firmwareOf, noteGrant } from '../offer.ts';
import { ENTRY_SCRIPT, HTTP_ROOT, loaderPath } from '../paths.ts';
import type { Outcome } from '../timeline.ts';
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

/** Answers as the one DHCPv6 server of each managed IPv6 Network (RFC 8415 18.3). */
export class Dhcp6Server {
  constructor(
    private readonly context: NetbootContext,
    private readonly leasing: Leasing,
  ) {}

  /** Never rejects. */
  async receive(datagram: Datagram): Promise<void> {
    const { timeline, networks, log } = this.context;
    const { from, address: server } = datagram;
    const request = decode(datagram.data);
    if (typeof request === 'string') return log.debug({ from: from.address, malformed: request }, 'ignored a packet');
    // Relays on this link pass other servers' replies to the same port.
    if (![...TO_ANY_SERVER, ...TO_ONE_SERVER].includes(request.type)) return;

    const mac = macOf(request, from.address.replace(/%.*/, ''));
    // A switch that relays has no address of its own, and leaves it to the next relay (RFC 6221).
    const relay = request.hops.findLast(({ link }) => link !== '::')?.link;
    const network = relay ? networks.behind(relay, datagram) : networks.attached(datagram);
    const at = Date.now();
    let machine: BootMachine | undefined;
    const note = (outcome: Outcome, message: string): void => {
      if (mac)
        timeline.note({ mac, known: !!machine, stage: 'dhcp', outcome, message, network: network?.name, relay, at });
      else log.debug({ from: from.address, outcome, message }, 'a DHCPv6 client with no MAC to be found');
    };
    try {
      machine = mac ? await this.context.findMachine(mac) : undefined;
      if (!network && relay) return note('unknown-relay', `ignored: no Network at ${server} lists the relay ${relay}`);
      if (network?.spec.dhcp.mode !== 'managed')
        return note('no-network', `ignored: it asked ${server} from ${from.address}, on no managed Network`);
      const duid = option(request.options, Option.clientId);
      if (duid ? duid.length > MAX_DUID_BYTES : request.type !== Type.informationRequest)
        return note('malformed', 'ignored a DHCPv6 packet with no usable client identifier');
      const serverId = serverIdOf(network.id);
      const chosen = option(request.options, Option.serverId);
      if (chosen ? !chosen.equals(serverId) : TO_ONE_SERVER.includes(request.type))
        return note('other-server', 'it turned to another DHCPv6 server');

      const asker = { mac: mac ?? DUID_PREFIX + duid?.toString('hex'), network, machine, server, note };
      const options = await this.answer(request, asker);
      const outermost = request.hops[0];
      const port = outermost && !option(outermost.options, Option.relayPort) ? SERVER_PORT : from.port;
      if (options)
        datagram.reply(
          encode(replyTo(request, serverId, options)),
          { host: from.address, port },
          !network.spec.interface,
        );
    } catch (error) {
      note('not-answered', `not answered: ${messageOf(error)}`);
      if (!(error instanceof Overloaded)) log.debug({ mac, error: messageOf(error) }, 'cannot answer a DHCPv6 request');
    }
  }

  private async answer(request: Message, asker: Asker): Promise<Options | undefined> {
    const { network, server, note } = asker;
    const held = (associationOf(request)?.addresses ?? []).slice(0, MAX_ADDRESSES).map(({ address }) => address);
    if (request.type === Type.release || request.type === Type.decline) {
      const verb = request.type === Type.release ? 'release' : 'decline';
      for (const address of held) await this.leasing.giveUp(asker, verb, address);
      return [statusOption(Status.success, 'done')];
    }
    if (request.type === Type.confirm) {
      if (held.length === 0) return undefined;
      const onLink = held.every((address) => contains(network.subnet, address));
      return [onLink ? statusOption(Status.success, 'on link') : statusOption(Status.notOnLink, 'not on link')];
    }
    if (request.type !== Type.informationRequest) return this.lease(request, asker, held);
    const boot = await this.offer(request, asker, true);
    if (boot)
      note(boot.outcome, boot.file === undefined ? `offered nothing to boot: ${boot.reason}` : `offered ${boot.words}`);
    return [...settingsOf(network.spec), ...bootOptions(boot, server)];
  }

  /** Unlike DHCPv4, a server may grant another address than was asked for, and ends the old one with no lifetime. */
  private async lease(request: Message, asker: Asker, held: string[]): Promise<Options> {
    const { network, machine, server } = asker;
    const id = associationOf(request)?.id;
    const none = statusOption(Status.noAddresses, 'no address');
    if (id === undefined) return [none];
    const binds = request.type !== Type.solicit;
    let grant = await this.leasing.take(asker, 'offer');
    if (grant && binds) grant = await this.leasing.take(asker, 'bind', grant.address);
    const renews = request.type === Type.renew || request.type === Type.rebind;
    const ended = held
      .filter((address) => renews && address !== grant?.address)
      .map((address) => ({ address, seconds: 0 }));
    if (!grant) return [associationOption({ id, addresses: ended }, [none])];

    const { address, nameservers } = grant;
    const boot = renews ? undefined : await this.offer(request, asker, binds);
    if (binds && machine)
      this.context.learning.saw(machine, { address, firmware: firmwareOf(netbootClientOf(request)) });
    // Renewals would soon push a machine's last boot out of its timeline.
    if (!renews) noteGrant(asker, address, binds, boot);
    return [
      associationOption({ id, addresses: [{ address, seconds: leaseSeconds(network.spec) }, ...ended] }),
      ...settingsOf(network.spec, nameservers),
      ...bootOptions(boot, server),
    ];
  }

  private async offer(request: Message, asker: Asker, accepted: boolean): Promise<BootOffer | undefined> {
    const client = netbootClientOf(request);
    if (!client) return undefined;
    if (typeof client === 'string' || !asker.mac.startsWith(DUID_PREFIX))
      return bootOffer(this.context, asker, client, accepted);
    // With no MAC it is served as behind the site's own DHCP server: its loader asks again, and names the MAC then.
    const base = bootUrlAt(this.context, asker.server);
    const path = loaderPath(client);
    const file = { tftp: path, http: `${base}${HTTP_ROOT}/${path}`, ipxe: base + ENTRY_SCRIPT }[client.speaks];
    return { file, client, outcome: 'loader-offered', words: file };
  }
}
