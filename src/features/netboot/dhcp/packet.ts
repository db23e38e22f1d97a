// The DHCPv4 wire format: RFC 2131, with the options of RFC 2132 and the long options of RFC 3396.

export const SERVER_PORT = 67;
export const CLIENT_PORT = 68;
/** Where PXE firmware asks a proxy for its boot file. */
export const PXE_PORT = 4011;
export const NO_ADDRESS = '0.0.0.0';

export const Type = { discover: 1, offer: 2, request: 3, decline: 4, ack: 5, nak: 6, release: 7, inform: 8 } as const;

export const Option = {
  subnetMask: 1,
  router: 3,
  nameservers: 6,
  hostname: 12,
  domain: 15,
  ntpServers: 42,
  vendorSpecific: 43,
  requestedAddress: 50,
  leaseTime: 51,
  overload: 52,
  messageType: 53,
  serverId: 54,
  parameterList: 55,
  message: 56,
  maxSize: 57,
  renewalTime: 58,
  rebindingTime: 59,
  vendorClass: 60,
  clientId: 61,
  tftpServer: 66,
  bootFile: 67,
  userClass: 77,
  relayInformation: 82,
  architecture: 93,
  uuid: 97,
  subnetSelection: 118,
  tftpAddresses: 150,
  ipxe: 175,
} as const;

/** Inside option 82. */
const RelayOption = { linkSelection: 5, serverIdOverride: 11 } as const;

export type Options = Map<number, Buffer>;

export interface Packet {
  reply: boolean;
  hops: number;
  xid: number;
  broadcast: boolean;
  ciaddr: string;
  yiaddr: string;
  siaddr: string;
  giaddr: string;
  mac: string;
  file: string;
  /** Encoded in this order. */
  options: Options;
}

const AT = { xid: 4, flags: 10, ciaddr: 12, yiaddr: 16, siaddr: 20, giaddr: 24, mac: 28, sname: 44, file: 108 };
const COOKIE_AT = 236;
const COOKIE = 0x63825363;
const OPTIONS_AT = 240;
const [PAD, END] = [0, 255];
const ETHERNET = 1;
// Relays and old firmware drop what is shorter than a BOOTP packet (RFC 1542 2.1).
const MIN_PACKET_BYTES = 300;

function addressAt(data: Buffer, at: number): string {
  return `${data[at]}.${data[at + 1]}.${data[at + 2]}.${data[at + 3]}`;
}

export function addressBytes(...addresses: string[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * addresses.length);
  for (const [index, address] of addresses.entries()) writeAddress(bytes, 4 * index, address);
  return bytes;
}

function writeAddress(data: Buffer, at: number, address: string): void {
  for (const octet of address.split('.')) data[at++] = Number(octet);
}

export function addressOption({ options }: Packet, code: number): string | undefined {
  const value = options.get(code);
  return value?.length === 4 ? addressAt(value, 0) : undefined;
}

/** Unlike options, these have no padding and no end mark (RFC 3046 2.0). Only a relay may send them. */
function relayAddress({ giaddr, options }: Packet, code: number): string | undefined {
  const area = giaddr === NO_ADDRESS ? undefined : options.get(Option.relayInformation);
  for (let at = 0; area && at + 6 <= area.length; at += 2 + area.readUInt8(at + 1)) {
    if (area[at] === code && area[at + 1] === 4 && area.readUInt32BE(at + 2) !== 0) return addressAt(area, at + 2);
  }
  return undefined;
}

/** An address on the client's subnet, from a relay whose `giaddr` is elsewhere. RFC 3527 goes before RFC 3011. */
export function selectedLink(request: Packet): string | undefined {
  if (request.giaddr === NO_ADDRESS) return undefined;
  return relayAddress(request, RelayOption.linkSelection) ?? addressOption(request, Option.subnetSelection);
}

/** The address that a relay wants clients to take for the server's, so that renewals pass through it (RFC 5107). */
export function serverIdOverride(request: Packet): string | undefined {
  return relayAddress(request, RelayOption.serverIdOverride);
}

export function typeOf({ options }: Packet): number | undefined {
  return options.get(Option.messageType)?.[0];
}

function readOptions(area: Buffer, options: Options): boolean {
  for (let at = 0; at < area.length && area[at] !== END; ) {
    const code = area[at++] as number;
    if (code === PAD) continue;
    const length = area[at++];
    if (length === undefined || at + length > area.length) return false;
    const part = area.subarray(at, at + length);
    const before = options.get(code);
    options.set(code, before ? Buffer.concat([before, part]) : part);
    at += length;
  }
  return true;
}

/** What is wrong with a packet, and its MAC if that could be read. */
export interface Malformed {
  malformed: string;
  mac?: string;
}

/** Never throws. The options share memory with `data`. */
export function decode(data: Buffer): Packet | Malformed {
  if (data.length < OPTIONS_AT) return { malformed: `it has only ${data.length} bytes` };
  if (data[1] !== ETHERNET || data[2] !== 6) return { malformed: 'its hardware address is not an Ethernet MAC' };
  const mac = data.toString('hex', AT.mac, AT.mac + 6).replace(/..(?!$)/g, '$&:');
  if (data[0] !== 1 && data[0] !== 2) return { mac, malformed: 'it is neither a request nor a reply' };
  if (data.readUInt32BE(COOKIE_AT) !== COOKIE) return { mac, malformed: 'it lacks the DHCP magic cookie' };

  const options: Options = new Map();
  const file = data.subarray(AT.file, COOKIE_AT);
  let isValid = readOptions(data.subarray(OPTIONS_AT), options);
  const overload = options.get(Option.overload)?.[0] ?? 0;
  if (overload & 1) isValid &&= readOptions(file, options);
  if (overload & 2) isValid &&= readOptions(data.subarray(AT.sname, AT.file), options);
  if (!isValid) return { mac, malformed: 'an option runs past its end' };
  options.delete(Option.overload);

  const fileEnd = file.indexOf(0);
  return {
    reply: data[0] === 2,
    hops: data[3] as number,
    xid: data.readUInt32BE(AT.xid),
    broadcast: data.readUInt16BE(AT.flags) >= 0x8000,
    ciaddr: addressAt(data, AT.ciaddr),
    yiaddr: addressAt(data, AT.yiaddr),
    siaddr: addressAt(data, AT.siaddr),
    giaddr: addressAt(data, AT.giaddr),
    mac,
    file: overload & 1 ? '' : file.toString('latin1', 0, fileEnd < 0 ? file.length : fileEnd),
    options,
  };
}

export function optionSize(value: Buffer): number {
  return value.length + 2 * Math.max(1, Math.ceil(value.length / 255));
}

export function encodedSize(options: Options): number {
  let size = OPTIONS_AT + 1;
  for (const value of options.values()) size += optionSize(value);
  return size;
}

export function encode(packet: Packet): Buffer {
  const data = Buffer.allocUnsafe(Math.max(MIN_PACKET_BYTES, encodedSize(packet.options))).fill(0);
  data.set([packet.reply ? 2 : 1, ETHERNET, 6, packet.hops]);
  data.writeUInt32BE(packet.xid, AT.xid);
  data.writeUInt16BE(packet.broadcast ? 0x8000 : 0, AT.flags);
  for (const field of ['ciaddr', 'yiaddr', 'siaddr', 'giaddr'] as const) writeAddress(data, AT[field], packet[field]);
  data.write(packet.mac.replaceAll(':', ''), AT.mac, 6, 'hex');
  data.write(packet.file, AT.file, 127, 'latin1');
  data.writeUInt32BE(COOKIE, COOKIE_AT);
  let at = OPTIONS_AT;
  for (const [code, value] of packet.options) {
    for (let from = 0; from === 0 || from < value.length; from += 255) {
      const length = Math.min(255, value.length - from);
      data[at++] = code;
      data[at++] = length;
      at += value.copy(data, at, from, from + length);
    }
  }
  data[at] = END;
  return data;
}
