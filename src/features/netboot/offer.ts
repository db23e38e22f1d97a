import { bootUrlAt, type NetbootContext } from './context.ts';
import { type BootClient, decideBoot, withLoaderOf } from './decision.ts';
import { unknownMachine } from './discovery.ts';
import type { BootMachine } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import { HTTP_ROOT, loaderPath, machinePath, SCRIPT } from './paths.ts';
import type { Outcome } from './timeline.ts';

/** A DHCP client of either version, whose Network is known. */
export interface Asker {
  mac: string;
  network: KnownNetwork;
  machine: BootMachine | undefined;
  /** The server's address that was asked. */
  server: string;
  note(outcome: Outcome, message: string): void;
}

export interface NetbootClient extends BootClient {
  /** `ipxe` can run our script, and so needs no loader. */
  speaks: 'tftp' | 'http' | 'ipxe';
}

/** `file` is a URL, or else a path for TFTP. */
export type BootOffer =
  | { file: string; client: NetbootClient; outcome: Outcome; words: string }
  | { file?: never; outcome: Outcome; reason: string };

// IANA's processor architecture types, for both versions of DHCP. 7 is called "EFI BC", but x86-64 firmware sends it.
export const CLIENT_TYPES: Record<number, NetbootClient> = {
  0: { arch: 'x86_64', firmware: 'bios', speaks: 'tftp' },
  7: { arch: 'x86_64', firmware: 'uefi', speaks: 'tftp' },
  9: { arch: 'x86_64', firmware: 'uefi', speaks: 'tftp' },
  11: { arch: 'aarch64', firmware: 'uefi', speaks: 'tftp' },
  16: { arch: 'x86_64', firmware: 'uefi', speaks: 'http' },
  19: { arch: 'aarch64', firmware: 'uefi', speaks: 'http' },
};

/** The client with this architecture type, or a description if Ingot cannot boot its kind. */
export function clientOfType(type: number, isIpxe: boolean): NetbootClient | string {
  const client = CLIENT_TYPES[type];
  if (!client) return `PXE architecture ${type}`;
  return isIpxe ? { ...client, speaks: 'ipxe' } : client;
}

export const firmwareOf = (client: NetbootClient | string | undefined): BootClient['firmware'] | undefined =>
  typeof client === 'object' ? client.firmware : undefined;

/** What to tell a netbooting client to boot, or why nothing. */
export async function bootOffer(
  context: NetbootContext,
  { mac, network, machine, server }: Asker,
  client: NetbootClient | string,
  accepted: boolean,
): Promise<BootOffer> {
  if (typeof client === 'string') return { outcome: 'unsupported-client', reason: `Ingot does not support ${client}` };
  const booter = client.speaks === 'ipxe' ? client : withLoaderOf(client, machine, network);
  const decision = decideBoot(
    machine ?? unknownMachine(network, mac, client),
    booter,
    await context.images.get(client.arch),
  );
  if (decision.boot === 'nothing') return decision;
  if (client.speaks === 'ipxe') {
    const file = `${bootUrlAt(context, server)}${machinePath(mac, client)}/${SCRIPT}`;
    return { file, client, outcome: 'script-offered', words: `the script ${file}` };
  }
  const path = loaderPath(client, mac);
  const loader = booter.signed ? 'the signed shim' : `iPXE for ${client.firmware.toUpperCase()}`;
  const overHttp = client.speaks === 'http';
  return {
    file: overHttp ? `${bootUrlAt(context, server)}${HTTP_ROOT}/${path}` : path,
    client,
    outcome: accepted ? (overHttp ? 'url-accepted' : 'loader-accepted') : 'loader-offered',
    words: `${loader} from ${server}${overHttp ? ' over HTTP' : ''}`,
  };
}

/** Notes that an address was offered or leased, with whatever was said of booting. */
export function noteGrant({ note }: Asker, address: string, bound: boolean, boot: BootOffer | undefined): void {
  const did = `${bound ? 'leased' : 'offered'} ${address}`;
  if (boot?.file !== undefined) note(boot.outcome, `${did}, with ${boot.words}`);
  else if (boot) note(boot.outcome, `${did}, with nothing to boot: ${boot.reason}`);
  else note(bound ? 'address-leased' : 'address-offered', `${did}; it did not ask to netboot`);
}
