// What DHCPv4 and DHCPv6 share: who is asking, and which boot file to offer.

import { isIpv6 } from '../../contract/schema/addresses.ts';
import { describeBootFile, isOtherFamily } from '../../contract/schema/boot-files.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import type { OwnBootFile } from '../../contract/schema/netboot.ts';
import { DUID_PREFIX } from '../../contract/schema/network.ts';
import { Overloaded } from './batch.ts';
import { bootUrlAt, type NetbootContext } from './context.ts';
import { type BootClient, decideBoot, decideOwnFile, withSecureBoot } from './decision.ts';
import type { Requester } from './leasing.ts';
import type { Datagram } from './listeners.ts';
import { type BootMachine, discoverableMachine } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import { ENTRY_SCRIPT, HTTP_ROOT, loaderPath, machinePath, SCRIPT } from './paths.ts';
import type { AddNote, BootOutcome } from './timeline.ts';

export interface NetbootClient extends BootClient {
  /** How it fetches its boot file. `ipxe` can run Ingot's script, and so needs no loader. */
  protocol: 'tftp' | 'http' | 'ipxe';
  isUBoot?: boolean;
}

/** `file` is a URL, or else a path for TFTP. A machine's `own` file goes to any client, known to Ingot or not. */
export type BootOffer =
  | { file: string; client: NetbootClient; own?: never; outcome: BootOutcome; description: string }
  | { file: string; client?: NetbootClient; own: OwnBootFile; outcome: BootOutcome; description: string }
  | { file?: never; outcome: BootOutcome; reason: string };

// IANA's processor architecture types, for both versions of DHCP. 7 is called "EFI BC", but x86-64 firmware sends it.
export const CLIENT_TYPES: Record<number, NetbootClient> = {
  0: { arch: 'x86_64', firmware: 'bios', protocol: 'tftp' },
  7: { arch: 'x86_64', firmware: 'uefi', protocol: 'tftp' },
  9: { arch: 'x86_64', firmware: 'uefi', protocol: 'tftp' },
  11: { arch: 'aarch64', firmware: 'uefi', protocol: 'tftp' },
  16: { arch: 'x86_64', firmware: 'uefi', protocol: 'http' },
  19: { arch: 'aarch64', firmware: 'uefi', protocol: 'http' },
  // U-Boot, which runs EFI programs. It may ask a second time, as type 11.
  22: { arch: 'aarch64', firmware: 'uefi', protocol: 'tftp' },
};

/** The client with this architecture type, or a description if Ingot cannot boot its kind. */
export function clientOfType(type: number, isIpxe: boolean): NetbootClient | string {
  const client = CLIENT_TYPES[type];
  if (!client) return `PXE architecture ${type}`;
  return isIpxe ? { ...client, protocol: 'ipxe' } : client;
}

export const firmwareOf = (client: NetbootClient | string | undefined): BootClient['firmware'] | undefined =>
  typeof client === 'object' ? client.firmware : undefined;

/** The file name that DHCP hands out. Without a MAC it is the same for all, and the loader asks again with its MAC. */
export function bootFileName(client: NetbootClient, bootUrl: string, mac?: string): string {
  if (client.protocol === 'ipxe') return bootUrl + (mac ? `${machinePath(mac, client)}/${SCRIPT}` : ENTRY_SCRIPT);
  return (client.protocol === 'http' ? `${bootUrl}${HTTP_ROOT}/` : '') + loaderPath(client, mac);
}

function ownFileOffer(
  { network, machine }: Requester,
  asker: NetbootClient | string | undefined,
  accepted: boolean,
): BootOffer | undefined {
  const client = typeof asker === 'object' ? asker : undefined;
  const decision = machine && decideOwnFile(machine, client?.protocol === 'ipxe');
  if (!decision) return undefined;
  // A client that does not say that it netboots may be the installed system, which only wants an address.
  if (decision.boot === 'nothing') return !asker && decision.outcome === 'no-offer' ? undefined : decision;
  const { file } = decision;
  const description = `its own boot file ${describeBootFile(file)}`;
  if (isOtherFamily(file, isIpv6(network.spec.cidr)))
    return { outcome: 'own-file-unreachable', reason: `${description} cannot be reached from ${network.spec.cidr}` };
  return {
    file: file.name,
    own: file,
    client,
    outcome: accepted ? 'own-file-accepted' : 'own-file-offered',
    description,
  };
}

/** The boot file for a client, or the reason why it gets none. Undefined if it only wants an address. */
export async function bootOffer(
  context: NetbootContext,
  requester: Requester,
  client: NetbootClient | string | undefined,
  accepted: boolean,
): Promise<BootOffer | undefined> {
  const { mac, network, machine, server } = requester;
  const own = ownFileOffer(requester, client, accepted);
  if (own || !client) return own;
  if (typeof client === 'string') return { outcome: 'unsupported-client', reason: `Ingot does not support ${client}` };
  // The MAC of a DHCPv6 client cannot always be found. The boot decision then waits for its loader's request.
  const hasMac = !mac.startsWith(DUID_PREFIX);
  const file = bootFileName(client, bootUrlAt(context, server), hasMac ? mac : undefined);
  if (!hasMac) return { file, client, outcome: 'loader-offered', description: file };

  const bootClient = client.protocol === 'ipxe' ? client : withSecureBoot(client, machine?.spec, network);
  const image = await context.images.get(client.arch);
  const decision = decideBoot(machine ?? discoverableMachine(network, mac, client.arch), bootClient, image);
  if (decision.boot === 'nothing') return decision;
  if (client.protocol === 'ipxe') return { file, client, outcome: 'script-offered', description: `the script ${file}` };
  const firmware = client.isUBoot ? 'U-Boot' : client.firmware.toUpperCase();
  const loader = bootClient.signed ? 'the signed shim' : `iPXE for ${firmware}`;
  const overHttp = client.protocol === 'http';
  const offered = client.isUBoot && network.spec.dhcp.mode === 'proxy' ? 'u-boot-offered' : 'loader-offered';
  const outcome = accepted ? (overHttp ? 'url-accepted' : 'loader-accepted') : offered;
  return { file, client, outcome, description: `${loader} from ${server}${overHttp ? ' over HTTP' : ''}` };
}

/** Notes that an address was offered or leased, and with which boot file. */
export function noteGrant({ note }: Requester, address: string, bound: boolean, boot: BootOffer | undefined): void {
  const granted = `${bound ? 'leased' : 'offered'} ${address}`;
  if (boot?.file !== undefined) note(boot.outcome, `${granted}, with ${boot.description}`);
  else if (boot) note(boot.outcome, `${granted}, with nothing to boot: ${boot.reason}`);
  else note(bound ? 'address-leased' : 'address-offered', `${granted}; it did not ask to netboot`);
}

interface DhcpSource {
  mac?: string;
  network?: KnownNetwork;
  relay?: string;
  /** The address by which the relay names the client's subnet, if that is not its own. */
  link?: string;
  at: number;
}

/** Looks up the sender of a DHCP request, and calls `answer` unless its relay is unknown. Never rejects. */
export async function handleDhcpRequest(
  { timeline, log, findMachine }: NetbootContext,
  { address, from }: Datagram,
  { mac, network, relay, link, at }: DhcpSource,
  answer: (machine: BootMachine | undefined, note: AddNote) => Promise<void>,
): Promise<void> {
  let machine: BootMachine | undefined;
  const note: AddNote = (outcome, message) => {
    if (!mac) return log.debug({ from: from.address, outcome, message }, 'a DHCPv6 client has no known MAC');
    timeline.note({ mac, known: !!machine, stage: 'dhcp', outcome, message, network: network?.name, relay, at });
  };
  try {
    machine = mac ? await findMachine(mac) : undefined;
    const subnet = link ? ` for the subnet of ${link}` : '';
    if (relay && !network) note('unknown-relay', `ignored: no Network at ${address} lists the relay ${relay}${subnet}`);
    else await answer(machine, note);
  } catch (error) {
    note('not-answered', `not answered: ${messageOf(error)}`);
    if (!(error instanceof Overloaded)) log.debug({ mac, error: messageOf(error) }, 'cannot answer a DHCP request');
  }
}
