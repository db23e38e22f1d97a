import { milliseconds } from '../../contract/protocol/scalars.ts';
import { isIpv6, normalizeIp } from '../../contract/schema/addresses.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import type { DhcpOption, NetworkSpec } from '../../contract/schema/network.ts';
import {
  bytesOf,
  cidrOf,
  contains,
  hostsOf,
  isLinkLocal6,
  overlap,
  type Span,
  sizeOf,
  subnetOf,
  toAddress,
  toNumber,
} from '../../contract/schema/subnets.ts';

// Each address of a pool is a row.
const MAX_POOLED = 65_536;

export const MIN_IPV6_MTU = 1280;
export const MTU_OPTION = 26;

/** For each version of DHCP: the options that a field sets, those of the protocol itself, and the highest code. */
const OPTIONS: Record<'v4' | 'v6', { fields: Record<number, string>; own: number[]; last: number }> = {
  v4: {
    fields: { 1: 'cidr', 3: 'gateway', 6: 'nameservers', 15: 'domain', 42: 'ntpServers', 51: 'dhcp.leaseTime' },
    own: [12, 50, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 66, 67, 82, 97],
    last: 254,
  },
  v6: {
    fields: { 23: 'nameservers', 24: 'domain', 56: 'ntpServers' },
    own: [1, 2, 3, 4, 5, 6, 9, 12, 13, 14, 16, 18, 25, 59],
    last: 0xffff,
  },
};

function parseRange(range: string): Span | undefined {
  const [first, last, ...more] = range.split(',').map((end) => normalizeIp(end.trim()));
  return first && last && more.length === 0 ? { first: toNumber(first), last: toNumber(last) } : undefined;
}

export function formatRange({ first, last }: Span): string {
  return `${toAddress(first)},${toAddress(last)}`;
}

export function poolOf({ dhcp }: NetworkSpec): Span | undefined {
  return dhcp.mode === 'managed' && dhcp.range ? parseRange(dhcp.range) : undefined;
}

export function leaseSeconds({ dhcp }: NetworkSpec): number {
  return Math.round(milliseconds(dhcp.leaseTime ?? '1h') / 1000);
}

/** The field, or else the DHCP option that says the same. */
export function mtuOf({ cidr, mtu, dhcp }: NetworkSpec): number | undefined {
  const option = dhcp.options?.find(({ code }) => code === MTU_OPTION);
  const bytes = option && dhcp.mode === 'managed' && !isIpv6(cidr) ? optionBytes(option) : undefined;
  return mtu ?? (bytes?.length === 2 && bytes.readUInt16BE() >= 68 ? bytes.readUInt16BE() : undefined);
}

export function optionBytes({ text, addresses, hex, uint8, uint16, uint32 }: DhcpOption): Buffer {
  if (text !== undefined) return Buffer.from(text);
  if (addresses) return Buffer.concat(addresses.map(bytesOf));
  if (hex !== undefined) return Buffer.from(hex.replaceAll(':', ''), 'hex');
  const bytes = Buffer.alloc(uint8 !== undefined ? 1 : uint16 !== undefined ? 2 : 4);
  bytes.writeUIntBE(uint8 ?? uint16 ?? uint32 ?? 0, 0, bytes.length);
  return bytes;
}

function defaultPool(cidr: string): Span | undefined {
  const { first, last } = subnetOf(cidr);
  const [from, to] = isIpv6(cidr) ? [0x1000n, 0x1fffn] : [10n, 100n];
  return first + to < last ? { first: first + from, last: first + to } : undefined;
}

/** The longest stretch of the default pool, or of a subnet too small for that, with none of the `taken` addresses. */
export function proposePool(cidr: string, taken: string[]): Span | undefined {
  const whole = defaultPool(cidr) ?? hostsOf(subnetOf(cidr));
  const cuts = taken.filter((address) => contains(whole, address)).map(toNumber);
  const ends = [...cuts.sort((a, b) => Number(a - b)), whole.last + 1n];
  return ends
    .map((end, index) => ({ first: (ends[index - 1] ?? whole.first - 1n) + 1n, last: end - 1n }))
    .filter(({ first, last }) => first <= last)
    .sort((a, b) => sizeOf(b) - sizeOf(a))[0];
}

/** Fills in the default pool where the subnet has room for it, so that the stored record shows it. */
export function withDefaults(spec: NetworkSpec): NetworkSpec {
  const usual = spec.dhcp.mode === 'managed' ? defaultPool(spec.cidr) : undefined;
  const range = spec.dhcp.range === undefined ? usual : parseRange(spec.dhcp.range);
  return range ? { ...spec, dhcp: { ...spec.dhcp, range: formatRange(range) } } : spec;
}

function* familyProblems({
  cidr,
  address,
  gateway,
  relays,
  nameservers,
  ntpServers,
  mtu,
  dhcp,
}: NetworkSpec): Generator<Problem> {
  const family = isIpv6(cidr) ? 'IPv6' : 'IPv4';
  const inOptions = dhcp.options?.flatMap(({ addresses = [] }) => addresses);
  const fields = { address, gateway, relays, nameservers, ntpServers, 'dhcp.options': inOptions };
  for (const [name, value = []] of Object.entries(fields)) {
    const other = [value].flat().find((each) => isIpv6(each) !== isIpv6(cidr));
    const hint = 'A Network has one address family. Apply a second one for the other';
    if (other) yield { field: `spec.${name}`, message: `${other} is not an ${family} address`, hint };
  }
  if (!isIpv6(cidr)) return;
  if (gateway && dhcp.mode === 'managed')
    yield {
      field: 'spec.gateway',
      message: 'DHCPv6 hands out no gateway',
      hint: 'Machines learn it from router advertisements',
    };
  if (mtu && mtu < MIN_IPV6_MTU) yield { field: 'spec.mtu', message: `IPv6 needs at least ${MIN_IPV6_MTU}` };
  if (dhcp.mode === 'proxy')
    yield {
      field: 'spec.dhcp.mode',
      message: 'proxy is for IPv4 alone',
      hint: "Beside the site's DHCPv6 server, use external",
    };
}

function* placeProblems(spec: NetworkSpec): Generator<Problem> {
  const subnet = subnetOf(spec.cidr);
  if (cidrOf(subnet) !== spec.cidr)
    yield { field: 'spec.cidr', message: `${spec.cidr} has host bits set`, hint: `The subnet is ${cidrOf(subnet)}` };
  if (spec.interface && spec.relays)
    yield { field: 'spec.relays', message: 'a network is attached (interface) or routed (relays), not both' };
  if (!spec.interface && !spec.relays && spec.dhcp.mode !== 'external') {
    const hint = "Give the server's interface on this subnet, or the relays of a routed one";
    yield { field: 'spec', message: 'needs interface or relays', hint };
  }
  if (spec.assignAddress && !(spec.interface && spec.address))
    yield { field: 'spec.assignAddress', message: 'needs interface and address' };
  const gateway = spec.gateway && !isLinkLocal6(spec.gateway) ? spec.gateway : undefined;
  const onSubnet = { address: spec.interface && spec.address, gateway };
  for (const [field, address] of Object.entries(onSubnet)) {
    if (address && !contains(hostsOf(subnet), address))
      yield { field: `spec.${field}`, message: `${address} is not a host address inside ${spec.cidr}` };
  }
}

function* rangeProblems(spec: NetworkSpec): Generator<Problem> {
  const field = 'spec.dhcp.range';
  const { range } = spec.dhcp;
  if (range === undefined) {
    yield { field, message: `${spec.cidr} is too small for the default range`, hint: 'Give a range' };
    return;
  }
  const pool = parseRange(range);
  if (!pool) {
    yield { field, message: `"${range}" is not two addresses with a comma between, such as 192.0.2.10,192.0.2.100` };
    return;
  }
  if (pool.first > pool.last) yield { field, message: `${range} starts after its end` };
  else if (sizeOf(pool) > MAX_POOLED) yield { field, message: `holds more than ${MAX_POOLED} addresses` };
  for (const end of new Set([pool.first, pool.last].map(toAddress))) {
    if (!contains(hostsOf(subnetOf(spec.cidr)), end))
      yield { field, message: `${end} is not a host address inside ${spec.cidr}` };
  }
  const taken = [
    ['address', spec.address],
    ['gateway', spec.gateway],
    ...(spec.relays ?? []).map((relay, index) => [`relays[${index}]`, relay]),
  ];
  for (const [name, address] of taken) {
    if (address && contains(pool, address)) {
      const hint = 'Give a dhcp.range that leaves it out';
      yield { field: `spec.${name}`, message: `${address} is inside the DHCP range ${range}`, hint };
    }
  }
}

function* optionProblems({ cidr, mtu, dhcp: { options = [] } }: NetworkSpec): Generator<Problem> {
  const rules = OPTIONS[isIpv6(cidr) ? 'v6' : 'v4'];
  for (const [index, option] of options.entries()) {
    const { code } = option;
    const field = `spec.dhcp.options[${index}]`;
    const own = mtu && code === MTU_OPTION && !isIpv6(cidr) ? 'mtu' : rules.fields[code];
    if (code > rules.last) yield { field, message: `the highest code is ${rules.last}` };
    if (own) yield { field, message: `option ${code} has a field of its own`, hint: `Use spec.${own}` };
    if (rules.own.includes(code)) yield { field, message: `option ${code} is set by Ingot itself` };
    if (options.findIndex((other) => other.code === code) < index)
      yield { field, message: `option ${code} is listed twice` };
    if (Object.keys(option).length !== 2)
      yield { field, message: 'needs exactly one of text, addresses, uint8, uint16, uint32 and hex' };
    else if (optionBytes(option).length > 255) yield { field, message: 'is longer than the 255 bytes of an option' };
  }
}

/** What is wrong with a Network by itself, once it has its defaults. */
export function* ownProblems(spec: NetworkSpec): Generator<Problem> {
  yield* familyProblems(spec);
  yield* placeProblems(spec);
  if (spec.dhcp.mode !== 'managed') return;
  yield* rangeProblems(spec);
  yield* optionProblems(spec);
  if (leaseSeconds(spec) < 2) yield { field: 'spec.dhcp.leaseTime', message: 'must be at least 2s' };
}

/** Fields that only a DHCP server hands out. They are kept, so that the mode can be switched back. */
export function* unusedFields({ ntpServers, dhcp }: NetworkSpec): Generator<Problem> {
  const { mode, range, leaseTime, options } = dhcp;
  if (mode === 'managed') return;
  const groups = { spec: { ntpServers }, 'spec.dhcp': { range, leaseTime, options } };
  for (const [parent, fields] of Object.entries(groups)) {
    for (const [name, value] of Object.entries(fields)) {
      if (value) yield { field: `${parent}.${name}`, message: `has no effect in ${mode} mode` };
    }
  }
}

/** Machines that are booting hold these in their leases and kernel command lines. */
export function* changeProblems(name: string, before: NetworkSpec, after: NetworkSpec): Generator<Problem> {
  for (const field of ['cidr', 'interface', 'address'] as const) {
    if (before[field] === after[field]) continue;
    yield {
      field: `spec.${field}`,
      message: `cannot be changed (it is ${before[field] ?? 'not set'})`,
      hint: `Delete the network and apply it again: ingot network delete ${name}`,
    };
  }
}

/** A request must belong to one Network, whether it is told by address, by interface or by relay. */
export function* clashes(spec: NetworkSpec, name: string, other: NetworkSpec): Generator<Problem> {
  if (overlap(subnetOf(spec.cidr), subnetOf(other.cidr)))
    yield { field: 'spec.cidr', message: `${spec.cidr} overlaps ${other.cidr} of the network ${name}` };
  if (spec.interface && spec.interface === other.interface && isIpv6(spec.cidr) === isIpv6(other.cidr))
    yield { field: 'spec.interface', message: `${spec.interface} belongs to the network ${name}` };
  for (const [index, relay] of spec.relays?.entries() ?? []) {
    if (other.relays?.includes(relay))
      yield { field: `spec.relays[${index}]`, message: `${relay} is a relay of the network ${name}` };
  }
}
