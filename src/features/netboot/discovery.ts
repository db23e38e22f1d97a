import { addDiscovered, discoveredName } from '../hardware/index.ts';
import type { NetworkRow } from '../networks/index.ts';
import type { NetbootContext } from './context.ts';
import type { BootClient } from './decision.ts';
import type { BootMachine } from './machines.ts';

/** What an unknown MAC stands for in DHCP and TFTP, where discovery is on. Packets alone make no record. */
export function unknownMachine(network: NetworkRow, mac: string, { arch }: BootClient): BootMachine | undefined {
  if (!network.spec.discovery?.enabled) return undefined;
  const seen = { address: null, firmware: null };
  return { id: '', name: discoveredName(mac), phase: 'discovered', spec: { arch, interfaces: [{ mac }] }, seen };
}

/** An unknown MAC gets its record when it asks for its script. */
export async function discover(
  context: NetbootContext,
  network: NetworkRow,
  mac: string,
  client: BootClient,
  from: string,
): Promise<BootMachine | undefined> {
  if (!network.spec.discovery?.enabled) return undefined;
  await addDiscovered(context.db, mac, client.arch, network.name, from);
  return context.findMachine(mac);
}
