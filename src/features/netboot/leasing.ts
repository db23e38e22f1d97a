import type { Database } from '../../platform/db/database.ts';
import { applyLeaseRequests, type LeaseRequest, type LeaseResult, machinesWithoutAddress } from '../networks/index.ts';
import { batched } from './batch.ts';
import { type BootMachine, type Reservation, reservationOf } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import type { AddNote } from './timeline.ts';

const RECOUNT_MS = 2000;
/** A batch's replies leave together, and a relay's socket holds under 200 packets by default. */
const BATCH_SIZE = 100;
/** Unknown clients have a short queue of their own, so that a flood of them does not delay known machines. */
const MAX_QUEUED = { known: 40_000, unknown: 2000 };

/** The sender of a DHCP request of either version, on a known Network. */
export interface Requester {
  mac: string;
  network: KnownNetwork;
  machine: BootMachine | undefined;
  /** The server's address at which the request arrived. */
  server: string;
  note: AddNote;
}

type Queue = (request: LeaseRequest) => Promise<LeaseResult>;

/** An address, with the settings from the machine's record if the address is static. */
type Grant = Partial<Reservation> & { address: string };

/** Gives out a managed Network's addresses, for DHCP of either version, and notes each refusal. */
export class Leasing {
  private readonly queues = new WeakMap<KnownNetwork, { known?: Queue; unknown?: Queue }>();
  private waiting = { count: 0, at: Number.NEGATIVE_INFINITY };

  constructor(private readonly db: Database) {}

  async acquire(requester: Requester, verb: 'offer' | 'bind', address?: string): Promise<Grant | undefined> {
    const { mac, network, machine, server, note } = requester;
    const reservation = machine && reservationOf(machine.spec, mac, network);
    const reserved = reservation?.address;
    const { gateway, relays = [], dhcp } = network.spec;
    if (reserved && [server, gateway, ...relays].includes(reserved))
      return void note('address-in-use', `its address ${reserved} is the server's or a router's`);

    const result = await this.enqueue(network, { verb, mac, address, hardwareId: machine?.id, reservation: reserved });
    if (!result.refusal) return { ...reservation, address: result.address };
    if (result.refusal === 'pool-full')
      note('pool-full', `the pool ${dhcp.range} has no address left${machine ? '' : ' for an unknown MAC'}`);
    else if (result.refusal === 'address-in-use')
      note('address-in-use', `its address ${reserved} is still leased to ${result.holder ?? 'another client'}`);
    else note('refused', `refused its request for ${address}, which is not its address`);
    return undefined;
  }

  async giveUp(
    { mac, network, machine, note }: Requester,
    verb: 'release' | 'decline',
    address: string,
  ): Promise<void> {
    const { refusal } = await this.enqueue(network, { verb, mac, address, hardwareId: machine?.id });
    if (refusal) note('refused', `ignored its ${verb} of ${address}, which is not its address`);
    else if (verb === 'release') note('released', `it released ${address}`);
    else note('declined', `it declined ${address}, because another host answers to that address`);
  }

  private enqueue(network: KnownNetwork, request: LeaseRequest): Promise<LeaseResult> {
    const group = request.hardwareId ? 'known' : 'unknown';
    const queues = this.queues.get(network) ?? {};
    this.queues.set(network, queues);
    queues[group] ??= batched(
      async (batch) => applyLeaseRequests(this.db, network, batch, group === 'known' ? 0 : await this.countWaiting()),
      { batch: BATCH_SIZE, queue: MAX_QUEUED[group] },
    );
    return queues[group](request);
  }

  private async countWaiting(): Promise<number> {
    const at = performance.now();
    if (at - this.waiting.at > RECOUNT_MS) this.waiting = { count: await machinesWithoutAddress(this.db), at };
    return this.waiting.count;
  }
}
