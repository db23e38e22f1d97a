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

// Each address of a pool is a row in the database.
const MAX_POOL_SIZE = 65_536;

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

export function checksAddresses({ dhcp }: NetworkSpec): boolean {
  return dhcp.mode === 'managed' && dhcp.checkAddresses !== false;
}

export function leaseSeconds({ dhcp }: NetworkSpec): number {
  return Math.round(milliseconds(dhcp.leaseTime ?? '1h') / 1000);
}

/** The `mtu` field, or else the value of the DHCP option for the MTU. */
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

function longestGap(whole: Span, taken: string[]): Span | undefined {
  const cuts = taken.filter((address) => contains(whole, address)).map(toNumber);
  const ends = [...cuts.sort((a, b) => Number(a - b)), whole.last + 1n];
  return ends
    .map((end, index) => ({ first: (ends[index - 1] ?? whole.first - 1n) + 1n, last: end - 1n }))
    .filter(({ first, last }) => first <= last)
    .sort((a, b) => sizeOf(b) - sizeOf(a))[0];
}

/** The default pool, or all of a subnet that is too small for it. */
export function usualPool(cidr: string): Span {
  return defaultPool(cidr) ?? hostsOf(subnetOf(cidr));
}

/**
 * The longest part of the usual pool with no `taken` address. If `hosts` were found there, the middle of the longest gap
 * in the span that was `searched`: hosts that are off are likely to be near those that are on.
 */
export function proposePool(cidr: string, taken: string[], hosts: string[], searched: Span): Span | undefined {
  const usual = usualPool(cidr);
  const pool = longestGap(usual, taken);
  if (!hosts.some((host) => !taken.includes(host) && contains(usual, host))) return pool;
  const gap = longestGap(searched, [...taken, ...hosts]);
  if (!gap || sizeOf(gap) <= sizeOf(usual)) return gap;
  const first = gap.first + BigInt(sizeOf(gap) - sizeOf(usual)) / 2n;
  return { first, last: first + usual.last - usual.first };
}

/** Fills in the default pool if the subnet is large enough, so that the stored record shows it. */
export function withDefaults(spec: NetworkSpec): NetworkSpec {
  const usual = spec.dhcp.mode === 'managed' ? defaultPool(spec.cidr) : undefined;
  const range = spec.dhcp.range === undefined ? usual : parseRange(spec.dhcp.range);
  return range ? { ...spec, dhcp: { ...spec.dhcp, range: formatRange(range) } } : spec;
}

const problem = (field: string, message: string, hint?: string): Problem => ({ field: `spec.${field}`, message, hint });

function* familyProblems(spec: NetworkSpec): Generator<Problem> {
  const { cidr, address, gateway, relays, nameservers, ntpServers, mtu, dhcp } = spec;
  const family = isIpv6(cidr) ? 'IPv6' : 'IPv4';
  const inOptions = dhcp.options?.flatMap(({ addresses = [] }) => addresses);
  const fields = { address, gateway, relays, nameservers, ntpServers, 'dhcp.options': inOptions };
  for (const [name, value = []] of Object.entries(fields)) {
    const other = [value].flat().find((each) => isIpv6(each) !== isIpv6(cidr));
    const hint = 'A Network has one address family. Apply a second one for the other';
    if (other) yield problem(name, `${other} is not an ${family} address`, hint);
  }
  if (!isIpv6(cidr)) return;
  if (gateway && dhcp.mode === 'managed')
    yield problem('gateway', 'DHCPv6 hands out no gateway', 'Machines learn it from router advertisements');
  if (mtu && mtu < MIN_IPV6_MTU) yield problem('mtu', `IPv6 needs at least ${MIN_IPV6_MTU}`);
  if (dhcp.mode === 'proxy')
    yield problem('dhcp.mode', 'proxy is for IPv4 alone', "Beside the site's DHCPv6 server, use external");
}

function* placeProblems(spec: NetworkSpec): Generator<Problem> {
  const subnet = subnetOf(spec.cidr);
  if (cidrOf(subnet) !== spec.cidr)
    yield problem('cidr', `${spec.cidr} has host bits set`, `The subnet is ${cidrOf(subnet)}`);
  if (spec.interface && spec.relays)
    yield problem('relays', 'a network is attached (interface) or routed (relays), not both');
  if (!spec.interface && !spec.relays && spec.dhcp.mode !== 'external') {
    const hint = "Give the server's interface on this subnet, or the relays of a routed one";
    yield { field: 'spec', message: 'needs interface or relays', hint };
  }
  if (spec.assignAddress && !(spec.interface && spec.address))
    yield problem('assignAddress', 'needs interface and address');
  const gateway = spec.gateway && !isLinkLocal6(spec.gateway) ? spec.gateway : undefined;
  const onSubnet = { address: spec.interface && spec.address, gateway };
  for (const [field, address] of Object.entries(onSubnet)) {
    if (address && !contains(hostsOf(subnet), address))
      yield problem(field, `${address} is not a host address inside ${spec.cidr}`);
  }
}

function* rangeProblems(spec: NetworkSpec): Generator<Problem> {
  const field = 'dhcp.range';
  const { range } = spec.dhcp;
  if (range === undefined)
    return yield problem(field, `${spec.cidr} is too small for the default range`, 'Give a range');
  const pool = parseRange(range);
  if (!pool)
    return yield problem(field, `"${range}" is not two addresses with a comma between, such as 192.0.2.10,192.0.2.100`);
  if (pool.first > pool.last) yield problem(field, `${range} starts after its end`);
  else if (sizeOf(pool) > MAX_POOL_SIZE) yield problem(field, `holds more than ${MAX_POOL_SIZE} addresses`);
  for (const end of new Set([pool.first, pool.last].map(toAddress))) {
    if (!contains(hostsOf(subnetOf(spec.cidr)), end))
      yield problem(field, `${end} is not a host address inside ${spec.cidr}`);
  }
  const relays = Object.fromEntries(spec.relays?.map((relay, index) => [`relays[${index}]`, relay]) ?? []);
  for (const [name, address] of Object.entries({ address: spec.address, gateway: spec.gateway, ...relays })) {
    if (address && contains(pool, address))
      yield problem(name, `${address} is inside the DHCP range ${range}`, 'Give a dhcp.range that leaves it out');
  }
}

function* optionProblems({ cidr, mtu, dhcp: { options = [] } }: NetworkSpec): Generator<Problem> {
  const rules = OPTIONS[isIpv6(cidr) ? 'v6' : 'v4'];
  for (const [index, option] of options.entries()) {
    const { code } = option;
    const field = `dhcp.options[${index}]`;
    const own = mtu && code === MTU_OPTION && !isIpv6(cidr) ? 'mtu' : rules.fields[code];
    if (code > rules.last) yield problem(field, `the highest code is ${rules.last}`);
    if (own) yield problem(field, `option ${code} has a field of its own`, `Use spec.${own}`);
    if (rules.own.includes(code)) yield problem(field, `option ${code} is set by Ingot itself`);
    if (options.findIndex((other) => other.code === code) < index)
      yield problem(field, `option ${code} is listed twice`);
    if (Object.keys(option).length !== 2)
      yield problem(field, 'needs exactly one of text, addresses, uint8, uint16, uint32 and hex');
    else if (optionBytes(option).length > 255) yield problem(field, 'is longer than the 255 bytes of an option');
  }
}

/** What is wrong with a Network by itself, once it has its defaults. */
export function* networkProblems(spec: NetworkSpec): Generator<Problem> {
  yield* familyProblems(spec);
  yield* placeProblems(spec);
  if (spec.dhcp.mode !== 'managed') return;
  yield* rangeProblems(spec);
  yield* optionProblems(spec);
  if (leaseSeconds(spec) < 2) yield problem('dhcp.leaseTime', 'must be at least 2s');
}

/** Fields that only a DHCP server hands out. They are kept, so that the mode can be switched back. */
export function* unusedFields({ ntpServers, dhcp }: NetworkSpec): Generator<Problem> {
  const { mode, range, leaseTime, checkAddresses, options } = dhcp;
  if (mode === 'managed') return;
  const fields = {
    ntpServers,
    'dhcp.range': range,
    'dhcp.leaseTime': leaseTime,
    'dhcp.checkAddresses': checkAddresses,
    'dhcp.options': options,
  };
  for (const [field, value] of Object.entries(fields)) if (value) yield problem(field, `has no effect in ${mode} mode`);
}

/** These fields cannot change, because booting machines have them in their leases and kernel command lines. */
export function* changeProblems(name: string, before: NetworkSpec, after: NetworkSpec): Generator<Problem> {
  for (const field of ['cidr', 'interface', 'address'] as const) {
    const hint = `Delete the network and apply it again: ingot network delete ${name}`;
    if (before[field] !== after[field])
      yield problem(field, `cannot be changed (it is ${before[field] ?? 'not set'})`, hint);
  }
}

/** Each request must belong to exactly one Network, whether it is matched by address, by interface or by relay. */
export function* clashes(spec: NetworkSpec, name: string, other: NetworkSpec): Generator<Problem> {
  if (overlap(subnetOf(spec.cidr), subnetOf(other.cidr)))
    yield problem('cidr', `${spec.cidr} overlaps ${other.cidr} of the network ${name}`);
  if (spec.interface && spec.interface === other.interface && isIpv6(spec.cidr) === isIpv6(other.cidr))
    yield problem('interface', `${spec.interface} belongs to the network ${name}`);
  for (const [index, relay] of spec.relays?.entries() ?? []) {
    // From an address on neither subnet, an IPv4 relay can serve both: each request names its subnet (RFC 3527).
    const isShareable = !isIpv6(relay) && ![spec, other].some(({ cidr }) => contains(subnetOf(cidr), relay));
    if (other.relays?.includes(relay) && !isShareable)
      yield problem(`relays[${index}]`, `${relay} is a relay of the network ${name}`);
  }
}
