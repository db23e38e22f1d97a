import { contains, hostsOf } from '../../networks/ipv4.ts';
import { machinesWithoutAddress, settleLeases } from '../../networks/leases.ts';
import type { LeaseRequest, LeaseResult } from '../../networks/ledger.ts';
import { batched } from '../batch.ts';
import type { NetbootContext } from '../context.ts';
import { type Reservation, reservationOf } from '../machines.ts';
import type { KnownNetwork } from '../network-directory.ts';
import { bootOffer, type Exchange } from './exchange.ts';
import { addressOption, NO_ADDRESS, Option, Type, typeOf } from './packet.ts';
import { leaseOptions, subnetSettings } from './replies.ts';

type Queue = (request: LeaseRequest) => Promise<LeaseResult>;

const RECOUNT_MS = 2000;
/** A batch's replies leave together, and a relay's socket holds under 200 packets by default. */
const BURST = 100;

/** Answers as the subnet's one DHCP server (RFC 2131 4.3). */
export class ManagedDhcp {
  private readonly queues = new WeakMap<KnownNetwork, { known: Queue; unknown: Queue }>();
  private waiting = { count: 0, at: Number.NEGATIVE_INFINITY };

  constructor(private readonly context: NetbootContext) {}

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
        return this.giveUp(exchange, 'release', request.ciaddr);
      case Type.decline:
        return this.giveUp(exchange, 'decline', requested ?? NO_ADDRESS);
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

  private async lease(exchange: Exchange, verb: 'offer' | 'bind', address?: string): Promise<void> {
    const { request, network, machine, server } = exchange;
    const { mac } = request;
    const reservation = machine && reservationOf(machine.spec, mac, hostsOf(network.subnet));
    const { gateway, relays = [] } = network.spec;
    if (reservation && [server, gateway, ...relays].includes(reservation.address))
      return exchange.note('address-in-use', `its address ${reservation.address} is the server's or a router's`);

    const result = await this.settle(network, {
      verb,
      mac,
      address,
      hardwareId: machine?.id,
      reservation: reservation?.address,
    });
    if (!result.refusal) return this.grant(exchange, verb === 'bind', { ...reservation, address: result.address });
    if (verb === 'bind') exchange.reply({ type: Type.nak });
    if (result.refusal === 'pool-full') {
      const whom = machine ? '' : ' for an unknown MAC';
      return exchange.note('pool-full', `the pool ${network.spec.dhcp.range} has no address left${whom}`);
    }
    if (result.refusal === 'address-in-use')
      return exchange.note(
        'address-in-use',
        `its address ${reservation?.address} is still leased to ${result.holder ?? 'another client'}`,
      );
    exchange.note('refused', `refused its request for ${address}, which is not its address`);
  }

  private async grant(
    exchange: Exchange,
    bound: boolean,
    { address, gateway, nameservers }: Reservation,
  ): Promise<void> {
    const { request, network, machine } = exchange;
    const boot = await bootOffer(this.context, exchange, bound);
    const hostname = machine && (machine.spec.hostname ?? machine.name);
    exchange.reply({
      type: bound ? Type.ack : Type.offer,
      address,
      bootFile: boot?.file,
      options: leaseOptions(network.spec),
      settings: subnetSettings(network.spec, { hostname, gateway, nameservers }),
    });
    if (bound && machine) this.context.learning.saw(machine, { address });

    const did = `${bound ? 'leased' : 'offered'} ${address}`;
    if (boot?.file !== undefined) exchange.note(boot.outcome, `${did}, with ${boot.words}`);
    else if (boot) exchange.note(boot.outcome, `${did}, with nothing to boot: ${boot.reason}`);
    // Renewals would soon push a machine's last boot out of its timeline.
    else if (request.ciaddr === NO_ADDRESS)
      exchange.note(bound ? 'address-leased' : 'address-offered', `${did}; it did not ask to netboot`);
  }

  private async giveUp(exchange: Exchange, verb: 'release' | 'decline', address: string): Promise<void> {
    const { network, request, machine } = exchange;
    const { refusal } = await this.settle(network, { verb, mac: request.mac, address, hardwareId: machine?.id });
    if (refusal) exchange.note('refused', `ignored its ${verb} of ${address}, which is not its address`);
    else if (verb === 'release') exchange.note('released', `it released ${address}`);
    else exchange.note('declined', `it declined ${address}, because another host answers to that address`);
  }

  /** Unknown clients have a short queue of their own, so that a flood of them does not hold up known machines. */
  private settle(network: KnownNetwork, request: LeaseRequest): Promise<LeaseResult> {
    let queues = this.queues.get(network);
    if (!queues) {
      const { db } = this.context;
      queues = {
        known: batched((requests) => settleLeases(db, network, requests, 0), { batch: BURST, queue: 40_000 }),
        unknown: batched(async (requests) => settleLeases(db, network, requests, await this.machinesWaiting()), {
          batch: BURST,
          queue: 2000,
        }),
      };
      this.queues.set(network, queues);
    }
    return request.hardwareId ? queues.known(request) : queues.unknown(request);
  }

  private async machinesWaiting(): Promise<number> {
    const at = performance.now();
    if (at - this.waiting.at > RECOUNT_MS) this.waiting = { count: await machinesWithoutAddress(this.context.db), at };
    return this.waiting.count;
  }
}
