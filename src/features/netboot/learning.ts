import type { Database } from '../../platform/db/database.ts';
import { observe } from '../hardware/index.ts';
import { type BootMachine, reservationOf, type Seen } from './machines.ts';
import type { NetworkDirectory } from './network-directory.ts';
import { neighbourMac } from './sockets/host.ts';

const MAX_PER_TRANSACTION = 500;

/**
 * Stores a machine's address and firmware in the background. Anyone can put a MAC in a URL, so only what the machine
 * itself did counts: it accepted an offer, a request came from its MAC, or its agent connected.
 */
export class BootObserver {
  private readonly pending = new Map<string, Seen>();

  constructor(
    private readonly db: Database,
    private readonly networks: NetworkDirectory,
  ) {}

  learn({ id, seen }: { id: string; seen?: Seen }, { address, firmware }: Seen): void {
    const earlier = this.pending.get(id);
    const isNew = (address && address !== seen?.address) || (firmware && firmware !== seen?.firmware);
    if (isNew || earlier)
      this.pending.set(id, { address: address ?? earlier?.address, firmware: firmware ?? earlier?.firmware });
  }

  /** Learns from a request for a machine's script, if that machine sent it. `mac` and `firmware` are from the path. */
  async fromScript(machine: BootMachine, mac: string, firmware: Seen['firmware'], from: string): Promise<void> {
    const { seen } = machine;
    const network = this.networks.containing(from);
    if (!network || (seen.address === from && seen.firmware)) return;
    const isFromMachine = network.spec.interface
      ? (await neighbourMac(from).catch(() => undefined)) === mac
      : reservationOf(machine.spec, mac, network)?.address === from;
    // A person on the machine itself may request any path, so a path never replaces a known firmware.
    if (isFromMachine) this.learn(machine, { address: from, firmware: seen.firmware ? undefined : firmware });
  }

  /** Learns the address of an authenticated agent, on Networks where Ingot has no lease that shows it. */
  fromAgent(id: string, from: string): void {
    const network = this.networks.containing(from);
    // An agent that an operator runs on the server's host is not at the machine's address.
    if (network && network.spec.dhcp.mode !== 'managed' && !this.networks.replicaAddresses.has(from))
      this.learn({ id }, { address: from });
  }

  async flush(): Promise<void> {
    const pending = [...this.pending];
    this.pending.clear();
    while (pending.length > 0) {
      const batch = pending.splice(0, MAX_PER_TRANSACTION);
      await this.db.transaction((tx) => observe(tx, batch));
    }
  }
}
