import type { Database } from '../../platform/db/database.ts';
import { type LeaseRequest, type LeaseResult, machinesWithoutAddress, settleLeases } from '../networks/index.ts';
import { batched } from './batch.ts';
import { type Reservation, reservationOf } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import type { Asker } from './offer.ts';

type Queue = (request: LeaseRequest) => Promise<LeaseResult>;

/** An address, with what the machine's record says of its interface. */
export type Grant = Partial<Reservation> & { address: string };

const RECOUNT_MS = 2000;
/** A batch's replies leave together, and a relay's socket holds under 200 packets by default. */
const BURST = 100;

/** Gives out a managed Network's addresses, for DHCP of either version, and notes each refusal. */
export class Leasing {
  private readonly queues = new WeakMap<KnownNetwork, { known: Queue; unknown: Queue }>();
  private waiting = { count: 0, at: Number.NEGATIVE_INFINITY };

  constructor(private readonly db: Database) {}

  async take(asker: Asker, verb: 'offer' | 'bind', address?: string): Promise<Grant | undefined> {
    const { mac, network, machine, server, note } = asker;
    const reservation = machine && reservationOf(machine.spec, mac, network);
    const { gateway, relays = [], dhcp } = network.spec;
    if (reservation && [server, gateway, ...relays].includes(reservation.address))
      return void note('address-in-use', `its address ${reservation.address} is the server's or a router's`);

    const request = { verb, mac, address, hardwareId: machine?.id, reservation: reservation?.address };
    const result = await this.settle(network, request);
    if (!result.refusal) return { ...reservation, address: result.address };
    if (result.refusal === 'pool-full')
      note('pool-full', `the pool ${dhcp.range} has no address left${machine ? '' : ' for an unknown MAC'}`);
    else if (result.refusal === 'address-in-use')
      note(
        'address-in-use',
        `its address ${request.reservation} is still leased to ${result.holder ?? 'another client'}`,
      );
    else note('refused', `refused its request for ${address}, which is not its address`);
    return undefined;
  }

  async giveUp({ mac, network, machine, note }: Asker, verb: 'release' | 'decline', address: string): Promise<void> {
    const { refusal } = await this.settle(network, { verb, mac, address, hardwareId: machine?.id });
    if (refusal) note('refused', `ignored its ${verb} of ${address}, which is not its address`);
    else if (verb === 'release') note('released', `it released ${address}`);
    else note('declined', `it declined ${address}, because another host answers to that address`);
  }

  /** Unknown clients have a short queue of their own, so that a flood of them does not hold up known machines. */
  private settle(network: KnownNetwork, request: LeaseRequest): Promise<LeaseResult> {
    let queues = this.queues.get(network);
    if (!queues) {
      const { db } = this;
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
    if (at - this.waiting.at > RECOUNT_MS) this.waiting = { count: await machinesWithoutAddress(this.db), at };
    return this.waiting.count;
  }
}
