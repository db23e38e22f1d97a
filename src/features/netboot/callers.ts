import type { NetbootContext } from './context.ts';
import type { BootClient } from './decision.ts';
import { type BootMachine, reservationOf } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import { neighbourMac } from './sockets/host.ts';

export interface ScriptCaller {
  /** The MAC and firmware that its path names. */
  mac: string;
  firmware: BootClient['firmware'];
  from: string;
  network: KnownNetwork;
}

/** Learns from a request for a machine's script, if it came from that machine. */
export async function learnFromScript(
  { learning }: NetbootContext,
  machine: BootMachine,
  { mac, firmware, from, network }: ScriptCaller,
): Promise<void> {
  const { seen } = machine;
  if (seen.address === from && seen.firmware) return;
  const isOwn = network.spec.interface
    ? (await neighbourMac(from).catch(() => undefined)) === mac
    : reservationOf(machine.spec, mac, network)?.address === from;
  // A person on the machine itself may ask with any path, so a path never replaces a known firmware.
  if (isOwn) learning.saw(machine, { address: from, firmware: seen.firmware ? undefined : firmware });
}

/** Learns the address of a machine whose agent has shown its credential, where Ingot's own leases cannot tell it. */
export function learnFromAgent({ learning, networks }: NetbootContext, id: string, from: string): void {
  const network = networks.holding(from);
  // An agent that an operator runs on the server's host is not at the machine's address.
  if (network && network.spec.dhcp.mode !== 'managed' && !networks.copies.has(from))
    learning.saw({ id }, { address: from });
}
