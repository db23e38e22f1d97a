import { contains, hostsOf } from '../../contract/schema/subnets.ts';
import type { Database, Queryable } from '../../platform/db/database.ts';
import {
  applyLeaseRequests,
  isConflict,
  type LeaseRequest,
  type LeaseResult,
  machinesWithoutAddress,
} from '../networks/index.ts';
import { batched } from './batch.ts';
import { type BootMachine, type Reservation, reservationOf } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import type { AddressChecks } from './presence/checks.ts';
import type { AddNote } from './timeline.ts';

const RECOUNT_MS = 2000;
/** A batch's replies leave together, and a relay's socket holds under 200 packets by default. */
const BATCH_SIZE = 100;
/** Unknown clients have a short queue of their own, so that a flood of them does not delay known machines. */
const MAX_QUEUED = { known: 40_000, unknown: 2000 };
/** The most occupied addresses that one request passes over. The client's next request goes on from there. */
const MAX_CONFLICTS = 64;

/** The sender of a DHCP request of either version, on a known Network. */
export interface Requester {
  mac: string;
  network: KnownNetwork;
  machine: BootMachine | undefined;
  /** The server's address at which the request arrived. */
  server: string;
  note: AddNote;
}

/** The address that a client names. It `renews` if it says that it is using that address now. */
export type Wish = Pick<LeaseRequest, 'address' | 'renews'>;

type Queue = (request: LeaseRequest) => Promise<LeaseResult>;

/** An address, with the settings from the machine's record if the address is static. */
type Grant = Partial<Reservation> & { address: string };

/** Gives out a managed Network's addresses, for DHCP of either version, and notes each refusal. */
export class Leasing {
  private readonly queues = new WeakMap<KnownNetwork, { known?: Queue; unknown?: Queue }>();
  private waiting = { count: 0, at: Number.NEGATIVE_INFINITY };

  constructor(
    private readonly db: Database,
    readonly checks: AddressChecks,
  ) {}

  async acquire(requester: Requester, verb: 'offer' | 'bind', wish: Wish = {}): Promise<Grant | undefined> {
    const { mac, network, machine, server, note } = requester;
    const reservation = machine && reservationOf(machine.spec, mac, network);
    const reserved = reservation?.address;
    const { gateway, relays = [], dhcp } = network.spec;
    const routers = [server, gateway, ...relays];
    if (reserved && routers.includes(reserved))
      return void note('address-in-use', `its address ${reserved} is the server's or a router's`);

    const { address, renews } = wish;
    const isValid =
      address && (address === reserved || (contains(hostsOf(network.subnet), address) && !routers.includes(address)));
    const request = {
      verb,
      mac,
      address: isValid ? address : undefined,
      renews,
      hardwareId: machine?.id,
      reservation: reserved,
    };
    const result = await (verb === 'offer' ? this.offer(requester, request) : this.bind(requester, request));
    if (!result.refusal) return { ...reservation, address: result.address };
    if (result.refusal === 'pool-full')
      note('pool-full', `the pool ${dhcp.range} has no address left${machine ? '' : ' for an unknown MAC'}`);
    else if (result.refusal === 'address-in-use')
      note('address-in-use', `its address ${reserved} is still leased to ${result.holder ?? 'another client'}`);
    else if (result.refusal === 'occupied')
      note('refused', `refused its request for ${address}, which another host is using`);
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

  /** Each check waits by itself, outside the queue, so a burst of clients takes no longer than one. */
  private async offer({ network, server }: Requester, first: LeaseRequest): Promise<LeaseResult> {
    let request = first;
    for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
      const result = await this.enqueue(network, request);
      if (result.refusal || !result.unchecked) return result;
      const { address } = result;
      const presence = await this.checks.check(network, server, address);
      if (!isConflict(request, address, presence)) return result;
      await this.enqueue(network, { ...request, verb: 'found', address, presence });
      const passed = [...(request.passed ?? []), address];
      request = { ...request, passed, address: request.address === address ? undefined : request.address };
    }
    throw new Error(`other hosts are using all ${MAX_CONFLICTS} addresses that were tried for it`);
  }

  private async bind({ network, server }: Requester, request: LeaseRequest): Promise<LeaseResult> {
    const result = await this.enqueue(network, request);
    if (result.refusal !== 'unchecked' || !request.address) return result;
    return this.enqueue(network, { ...request, presence: await this.checks.check(network, server, request.address) });
  }

  private enqueue(network: KnownNetwork, request: LeaseRequest): Promise<LeaseResult> {
    const group = request.hardwareId ? 'known' : 'unknown';
    const queues = this.queues.get(network) ?? {};
    this.queues.set(network, queues);
    queues[group] ??= batched(
      (batch) =>
        applyLeaseRequests(this.db, network, batch, group === 'known' ? undefined : (tx) => this.countWaiting(tx)),
      { batch: BATCH_SIZE, queue: MAX_QUEUED[group] },
    );
    return queues[group](request);
  }

  private async countWaiting(tx: Queryable): Promise<number> {
    const at = performance.now();
    if (at - this.waiting.at > RECOUNT_MS) this.waiting = { count: await machinesWithoutAddress(tx), at };
    return this.waiting.count;
  }
}
