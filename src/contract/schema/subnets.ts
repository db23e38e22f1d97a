import ipaddr from 'ipaddr.js';
import { isIpv6 } from './addresses.ts';

// IPv6 addresses are numbered from here, so that no span of one family contains an address of the other.
const IPV6 = 1n << 128n;

export function bytesOf(address: string): Buffer {
  return Buffer.from(isIpv6(address) ? ipaddr.IPv6.parse(address).toByteArray() : address.split('.').map(Number));
}

/** From 4 or 16 bytes. */
export function addressFrom(bytes: Buffer): string {
  return ipaddr.fromByteArray([...bytes]).toString();
}

/** An address as a number, so that it can be compared and counted. The spelling must be valid. */
export function toNumber(address: string): bigint {
  if (isIpv6(address)) return IPV6 + BigInt(`0x${bytesOf(address).toString('hex')}`);
  return BigInt(address.split('.').reduce((sum, octet) => sum * 256 + Number(octet), 0));
}

export function toAddress(value: bigint): string {
  if (value >= IPV6) return addressFrom(Buffer.from(value.toString(16).slice(1), 'hex'));
  const bits = Number(value);
  return `${bits >>> 24}.${(bits >>> 16) & 255}.${(bits >>> 8) & 255}.${bits & 255}`;
}

/** Both ends belong to it. */
export interface Span {
  first: bigint;
  last: bigint;
}

export interface Subnet extends Span {
  prefix: number;
}

export function subnetOf(cidr: string): Subnet {
  const [address = '', bits] = cidr.split('/');
  const size = 1n << BigInt((isIpv6(address) ? 128 : 32) - Number(bits));
  const first = (toNumber(address) / size) * size;
  return { first, last: first + size - 1n, prefix: Number(bits) };
}

export function cidrOf({ first, prefix }: Subnet): string {
  return `${toAddress(first)}/${prefix}`;
}

/** Without the subnet's own address and IPv4's broadcast, except in a /31 or /127 (RFC 3021, RFC 6164). */
export function hostsOf({ first, last }: Subnet): Span {
  if (last - first < 2n) return { first, last };
  return { first: first + 1n, last: first >= IPV6 ? last : last - 1n };
}

export function sizeOf({ first, last }: Span): number {
  return Number(last - first) + 1;
}

export function contains({ first, last }: Span, address: string): boolean {
  const value = toNumber(address);
  return value >= first && value <= last;
}

/** Whether an interface with these prefixed addresses reaches `address` with no router. */
export function isOnSubnet(address: string, prefixed: string[]): boolean {
  return prefixed.some((each) => contains(subnetOf(each), address));
}

/** In fe80::/10, which every IPv6 interface reaches directly. */
export function isLinkLocal6(address: string): boolean {
  return /^fe[89ab][\da-f]:/.test(address);
}

export function overlap(a: Span, b: Span): boolean {
  return a.first <= b.last && b.first <= a.last;
}
