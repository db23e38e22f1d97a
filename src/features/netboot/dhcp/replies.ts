import { isIPv4 } from 'node:net';
import { type Endpoint, isIpv6, netmaskOf } from '../../../contract/schema/addresses.ts';
import type { OwnBootFile } from '../../../contract/schema/netboot.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { leaseSeconds, MTU_OPTION, optionBytes } from '../../networks/index.ts';
import type { Requester } from '../leasing.ts';
import type { BootOffer } from '../offer.ts';
import { BROADCAST } from '../sockets/udp.ts';
import {
  addressBytes,
  CLIENT_PORT,
  encodedSize,
  NO_ADDRESS,
  Option,
  type Options,
  optionSize,
  type Packet,
  SERVER_PORT,
  Type,
  typeOf,
} from './packet.ts';

const PXE_CLIENT = Buffer.from('PXEClient');
const HTTP_CLIENT = Buffer.from('HTTPClient');
// PXE sub-option 6 with bit 3: boot the named file, with no menu and no search for a boot server.
const SKIP_DISCOVERY = Buffer.of(6, 1, 8, 255);
const IP_AND_UDP_HEADERS = 28;

/** From the machine's record, for the interface that asks. These override the Network's settings. */
interface HostSettings {
  hostname?: string;
  gateway?: string;
  nameservers?: string[];
}

interface ReplyContent {
  type: number;
  /** The server's address at which the request arrived. */
  server: string;
  /** By default `server`. */
  serverId?: string;
  address?: string;
  boot?: BootOffer;
  /** For a reply with no boot file. */
  nextServer?: string;
  /** Sent whatever their size. */
  options?: [number, Buffer][];
  /** Sent as far as they fit. */
  settings?: Options;
}

/** One request on a known Network. */
export interface Exchange extends Requester {
  request: Packet;
  /** Without `to`, the reply goes to the destination that RFC 2131 prescribes. */
  reply(content: Omit<ReplyContent, 'server'>, to?: Endpoint): void;
}

export function leaseOptions(spec: NetworkSpec): [number, Buffer][] {
  const seconds = leaseSeconds(spec);
  const time = (code: number, share: number): [number, Buffer] => [
    code,
    optionBytes({ code, uint32: Math.floor(seconds * share) }),
  ];
  return [time(Option.leaseTime, 1), time(Option.renewalTime, 1 / 2), time(Option.rebindingTime, 7 / 8)];
}

export function subnetSettings(spec: NetworkSpec, host: HostSettings = {}): Options {
  const { gateway = spec.gateway, nameservers = spec.nameservers, hostname } = host;
  const options: Options = new Map([[Option.subnetMask, addressBytes(netmaskOf(Number(spec.cidr.split('/')[1])))]]);
  if (gateway) options.set(Option.router, addressBytes(gateway));
  if (nameservers?.length) options.set(Option.nameservers, addressBytes(...nameservers));
  if (hostname) options.set(Option.hostname, Buffer.from(hostname));
  if (spec.domain) options.set(Option.domain, Buffer.from(spec.domain));
  if (spec.mtu) options.set(MTU_OPTION, optionBytes({ code: MTU_OPTION, uint16: spec.mtu }));
  if (spec.ntpServers?.length) options.set(Option.ntpServers, addressBytes(...spec.ntpServers));
  for (const option of spec.dhcp.options ?? []) options.set(option.code, optionBytes(option));
  return options;
}

/**
 * The options that mark a reply as a proxy's. UEFI firmware often ignores a proxy offer that skips discovery, and asks
 * port 4011 otherwise. A managed reply has neither option, or firmware would treat it as a proxy's too.
 */
export function proxyOptions(firmware: 'bios' | 'uefi'): [number, Buffer][] {
  const marker: [number, Buffer] = [Option.vendorClass, PXE_CLIENT];
  return firmware === 'bios' ? [marker, [Option.vendorSpecific, SKIP_DISCOVERY]] : [marker];
}

/** A reply may have 576 bytes, unless the client states more (RFC 2131 2). Requested options go in first. */
function addSettings(options: Options, settings: Options, request: Packet): void {
  const maxSize = request.options.get(Option.maxSize);
  const limit = Math.min(1500, Math.max(576, maxSize?.length === 2 ? maxSize.readUInt16BE() : 0));
  let bytesLeft = limit - IP_AND_UDP_HEADERS - encodedSize(options);
  const requested = request.options.get(Option.parameterList) ?? [];
  for (const code of [Option.subnetMask, Option.router, ...requested, ...settings.keys()]) {
    const value = settings.get(code);
    if (!value || options.has(code) || optionSize(value) > bytesLeft) continue;
    options.set(code, value);
    bytesLeft -= optionSize(value);
  }
}

/** Returns the next server, which is all that PXE firmware and U-Boot read. ONIE and switches also read the options. */
function addOwnFile(options: Options, { name, server = '' }: OwnBootFile, request: Packet): string {
  const vendorClass = request.options.get(Option.vendorClass)?.toString('latin1') ?? '';
  if (vendorClass.startsWith('HTTPClient') && /^https?:/.test(name)) options.set(Option.vendorClass, HTTP_CLIENT);
  // RFC 2132 2 wants no NUL, and only PXE ROMs need one.
  const end = vendorClass.startsWith('PXEClient') ? '\0' : '';
  if (server && !isIpv6(server)) options.set(Option.tftpServer, Buffer.from(server + end));
  options.set(Option.bootFile, Buffer.from(name + end));
  if (!isIPv4(server)) return NO_ADDRESS;
  // RFC 5859.
  if (request.options.get(Option.parameterList)?.includes(Option.tftpAddresses))
    options.set(Option.tftpAddresses, addressBytes(server));
  return server;
}

export function replyTo(request: Packet, content: ReplyContent): Packet {
  const { type, server, serverId = server, address = NO_ADDRESS, boot } = content;
  const bootFile = boot?.file ?? '';
  const options: Options = new Map([
    [Option.messageType, Buffer.of(type)],
    [Option.serverId, addressBytes(serverId)],
    ...(content.options ?? []),
  ]);
  let nextServer = content.nextServer ?? NO_ADDRESS;
  if (boot?.file && boot.own) nextServer = addOwnFile(options, boot.own, request);
  else if (boot?.file) {
    nextServer = server;
    // Firmware that boots over HTTP takes no other answer (UEFI 2.10, 24.7.2.1).
    if (boot.client?.protocol === 'http') options.set(Option.vendorClass, HTTP_CLIENT);
    // Some PXE ROMs read past the end of a name that has no NUL.
    options.set(Option.tftpServer, Buffer.from(`${server}\0`)).set(Option.bootFile, Buffer.from(`${bootFile}\0`));
  }
  const uuid = request.options.get(Option.uuid);
  if ((bootFile || content.nextServer) && uuid?.length === 17) options.set(Option.uuid, uuid);
  // RFC 6842.
  const clientId = request.options.get(Option.clientId);
  if (clientId && clientId.length <= 255) options.set(Option.clientId, clientId);
  // A sender of this option discards a reply without it (RFC 3011 2).
  const subnet = request.options.get(Option.subnetSelection);
  if (subnet?.length === 4 && request.giaddr !== NO_ADDRESS) options.set(Option.subnetSelection, subnet);
  if (content.settings) addSettings(options, content.settings, request);
  // Echoed unchanged and last (RFC 3046 2.2). The relay removes it, so it does not count against the client's limit.
  const relayInformation = request.options.get(Option.relayInformation);
  if (relayInformation) options.set(Option.relayInformation, relayInformation);
  return {
    reply: true,
    hops: 0,
    xid: request.xid,
    // If the reply has no address, a relay can only broadcast it.
    broadcast: request.broadcast || type === Type.nak || (address === NO_ADDRESS && request.ciaddr === NO_ADDRESS),
    ciaddr: type === Type.ack ? request.ciaddr : NO_ADDRESS,
    yiaddr: address,
    siaddr: nextServer,
    giaddr: request.giaddr,
    mac: request.mac,
    file: bootFile,
    options,
  };
}

/** RFC 2131 4.1. A client with no address cannot answer ARP, so it gets the broadcast that the RFC allows instead. */
export function destinationOf(reply: Packet): Endpoint {
  if (reply.giaddr !== NO_ADDRESS) return { host: reply.giaddr, port: SERVER_PORT };
  const direct = reply.ciaddr !== NO_ADDRESS && typeOf(reply) !== Type.nak;
  return { host: direct ? reply.ciaddr : BROADCAST, port: CLIENT_PORT };
}
