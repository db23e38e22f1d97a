// The DHCPv6 wire format: RFC 8415.
import { addressFrom, bytesOf } from '../../../contract/schema/subnets.ts';

export const SERVER_PORT = 547;
export const ALL_SERVERS = 'ff02::1:2';

export const Type = {
  solicit: 1,
  advertise: 2,
  request: 3,
  confirm: 4,
  renew: 5,
  rebind: 6,
  reply: 7,
  release: 8,
  decline: 9,
  informationRequest: 11,
  relayForward: 12,
  relayReply: 13,
} as const;

export const Option = {
  clientId: 1,
  serverId: 2,
  addresses: 3,
  address: 5,
  relayMessage: 9,
  status: 13,
  userClass: 15,
  vendorClass: 16,
  interfaceId: 18,
  nameservers: 23,
  domains: 24,
  ntpServers: 56,
  bootUrl: 59,
  architecture: 61,
  clientMac: 79,
  relayPort: 135,
} as const;

export const Status = { success: 0, noAddresses: 2, notOnLink: 4 } as const;

/** In order; a code may repeat. */
export type Options = [code: number, value: Buffer][];

/** The header that one relay has added. */
export interface Hop {
  count: number;
  /** The relay's own address on the link that the message came from. */
  link: string;
  peer: string;
  options: Options;
}

export interface Message {
  type: number;
  xid: number;
  options: Options;
  /** From the relay nearest the server to the one nearest the client. */
  hops: Hop[];
}

/** An IA_NA: a client's set of addresses, with their lifetimes in seconds. */
export interface Association {
  id: number;
  addresses: { address: string; seconds: number }[];
}

const RELAY_HEADER = 34;
const MAX_HOPS = 8;

export function option(options: Options, code: number): Buffer | undefined {
  return options.find(([each]) => each === code)?.[1];
}

export function uint(bytes: 2 | 4, ...values: number[]): Buffer {
  const data = Buffer.alloc(bytes * values.length);
  for (const [index, value] of values.entries()) data.writeUIntBE(value, bytes * index, bytes);
  return data;
}

function readOptions(data: Buffer): Options | undefined {
  const options: Options = [];
  for (let at = 0; at < data.length; ) {
    const end = at + 4 <= data.length ? at + 4 + data.readUInt16BE(at + 2) : Number.POSITIVE_INFINITY;
    if (end > data.length) return undefined;
    options.push([data.readUInt16BE(at), data.subarray(at + 4, end)]);
    at = end;
  }
  return options;
}

export function writeOptions(options: Options): Buffer {
  return Buffer.concat(options.flatMap(([code, value]) => [uint(2, code, value.length), value]));
}

/** Never throws. For a packet that cannot be read, returns what is wrong with it. */
export function decode(packet: Buffer): Message | string {
  const hops: Hop[] = [];
  let data = packet;
  while (data[0] === Type.relayForward || data[0] === Type.relayReply) {
    const options = data.length >= RELAY_HEADER ? readOptions(data.subarray(RELAY_HEADER)) : undefined;
    const inner = options && option(options, Option.relayMessage);
    if (!inner) return 'a relay header has no complete message in it';
    if (hops.length === MAX_HOPS) return `it has passed more than ${MAX_HOPS} relays`;
    const [link, peer] = [addressFrom(data.subarray(2, 18)), addressFrom(data.subarray(18, RELAY_HEADER))];
    const relayOptions = options.filter(([code]) => code !== Option.relayMessage);
    hops.push({ count: data.readUInt8(1), link, peer, options: relayOptions });
    data = inner;
  }
  if (data.length < 4) return `it has only ${data.length} bytes`;
  const options = readOptions(data.subarray(4));
  return options
    ? { type: data.readUInt8(), xid: data.readUIntBE(1, 3), options, hops }
    : 'an option runs past its end';
}

export function encode({ type, xid, options, hops }: Message): Buffer {
  const relayType = type === Type.advertise || type === Type.reply ? Type.relayReply : Type.relayForward;
  return hops.reduceRight(
    (inner, { count, link, peer, options: own }) =>
      Buffer.concat([
        Buffer.of(relayType, count),
        bytesOf(link),
        bytesOf(peer),
        writeOptions([...own, [Option.relayMessage, inner]]),
      ]),
    Buffer.concat([uint(4, type * 2 ** 24 + xid), writeOptions(options)]),
  );
}

/** A message's first IA_NA. */
export function associationOf({ options }: Message): Association | undefined {
  const data = option(options, Option.addresses);
  if (!data || data.length < 12) return undefined;
  const addresses = (readOptions(data.subarray(12)) ?? [])
    .filter(([code, value]) => code === Option.address && value.length >= 24)
    .map(([, value]) => ({ address: addressFrom(value.subarray(0, 16)), seconds: value.readUInt32BE(20) }));
  return { id: data.readUInt32BE(), addresses };
}

/** T1 and T2 are the fractions of the first address's lifetime that RFC 8415 21.4 recommends. */
export function associationOption({ id, addresses }: Association, more: Options = []): Options[number] {
  const lifetime = addresses[0]?.seconds ?? 0;
  const each = addresses.map(({ address, seconds }): Options[number] => [
    Option.address,
    Buffer.concat([bytesOf(address), uint(4, seconds, seconds)]),
  ]);
  const times = uint(4, id, Math.floor(lifetime / 2), Math.floor(lifetime * 0.8));
  return [Option.addresses, Buffer.concat([times, writeOptions([...each, ...more])])];
}

export function statusOption(status: number, text: string): Options[number] {
  return [Option.status, Buffer.concat([uint(2, status), Buffer.from(text)])];
}
